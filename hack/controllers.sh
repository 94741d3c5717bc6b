#!/usr/bin/env bash
# Prints a folder that has external-secrets, and the manifests of that and of Flux's kustomize-controller, making what it lacks.
set -euo pipefail

hack=$(cd "$(dirname "$0")" && pwd)
secrets_version=v0.16.2
flux_version=$(go -C "$hack/tools/flux" list -m -f '{{.Version}}' github.com/fluxcd/kustomize-controller)
source_version=$(go -C "$hack/tools/flux" list -m -f '{{.Version}}' github.com/fluxcd/source-controller/api)
folder=${EXCISE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/excise}/controllers-flux-$flux_version-external-secrets-$secrets_version
PATH=$("$hack/binaries.sh"):$PATH
mkdir -p "$folder"
scratch=$(mktemp -d "$folder/partial.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# fetch makes a copy of a Go module that can be edited.
fetch() {
  go mod download "github.com/$1"
  cp -R "$(go env GOMODCACHE)/github.com/$1" "$2"
  chmod -R u+w "$2"
}

# edit is sed -i for any sed.
edit() { sed -E "$1" "$2" >edited && mv edited "$2"; }

if [ ! -f "$folder/flux.yaml" ]; then
  fetch "fluxcd/kustomize-controller@$flux_version" flux
  fetch "fluxcd/source-controller@$source_version" source
  # Of source-controller only the CRDs are installed. The suite stands in for it.
  edit '/https:/d' flux/config/default/kustomization.yaml
  { kubectl kustomize flux/config/default && cat source/config/crd/bases/*.yaml; } >flux.yaml
  mv flux.yaml "$folder"
fi

if [ ! -f "$folder/external-secrets.yaml" ]; then
  fetch "external-secrets/external-secrets@$secrets_version" secrets
  chart=secrets/deploy/charts/external-secrets
  edit '/^dependencies:/,$d' $chart/Chart.yaml
  # The API server could not reach a webhook's Service, as no Pod runs.
  {
    cat secrets/deploy/crds/bundle.yaml
    helm template external-secrets $chart --namespace external-secrets --set installCRDs=false,webhook.create=false,certController.create=false
  } >external-secrets.yaml
  mv external-secrets.yaml "$folder"
fi

if [ ! -x "$folder/external-secrets" ]; then
  fetch "external-secrets/external-secrets@$secrets_version" program
  # The other providers bring the SDK of every cloud, and the suite uses none of them.
  for sort in provider generator; do
    edit '/_ "/{/\/(fake|kubernetes|password)"/!d;}' program/pkg/$sort/register/register.go
  done
  go -C program build -ldflags '-s -w' -o ../external-secrets . >&2
  mv external-secrets "$folder"
fi
echo "$folder"

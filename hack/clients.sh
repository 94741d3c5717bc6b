#!/usr/bin/env bash
# Prints a folder that has helm3, promtool and Flux's CRDs, fetching what it lacks.
set -euo pipefail

tools=$(cd "$(dirname "$0")/tools" && pwd)
helm_version=3.19.0
flux_version=$(go -C "$tools/flux" list -m -f '{{.Version}}' github.com/fluxcd/kustomize-controller)
source_version=$(go -C "$tools/flux" list -m -f '{{.Version}}' github.com/fluxcd/source-controller/api)
folder=${EXCISE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/excise}/clients-helm-$helm_version-flux-$flux_version
mkdir -p "$folder"
scratch=$(mktemp -d "$folder/partial.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

fail() {
  echo "$1" >&2
  exit 1
}

if [ ! -x "$folder/helm3" ]; then
  conda=$(command -v micromamba || command -v mamba || command -v conda) ||
    fail "Helm 3 comes from conda-forge: put micromamba on PATH, or Helm 3 at $folder/helm3."
  "$conda" create --quiet --yes --prefix "$scratch/env" --override-channels --channel conda-forge "kubernetes-helm=$helm_version" >&2
  cp -L env/bin/helm helm3 && mv helm3 "$folder"
fi

# conda-forge's Prometheus has no promtool. Debian's package is unpacked, not installed, so this needs no root.
if [ ! -x "$folder/promtool" ]; then
  if command -v promtool >/dev/null; then
    cp -L "$(command -v promtool)" promtool
  elif apt-get download prometheus >&2 && dpkg-deb --extract prometheus_*.deb deb; then
    mv deb/usr/bin/promtool promtool
  else
    fail "promtool could not be taken from Debian's package prometheus: run apt-get update, or put promtool on PATH."
  fi
  mv promtool "$folder"
fi

if [ ! -d "$folder/flux-crds" ]; then
  mkdir flux-crds
  for module in "kustomize-controller@$flux_version" "source-controller@$source_version"; do
    go mod download "github.com/fluxcd/$module"
    cp "$(go env GOMODCACHE)/github.com/fluxcd/$module"/config/crd/bases/*.yaml flux-crds
  done
  mv flux-crds "$folder"
fi
echo "$folder"

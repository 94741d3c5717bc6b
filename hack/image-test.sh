#!/usr/bin/env bash
# Builds the Dockerfile without a registry, and runs the image as a pod would, through one removal.
# It needs Linux, root and buildah. make image-test runs it on a throwaway cluster.
set -euo pipefail
cd "$(dirname "$0")/.."
command -v buildah >/dev/null || {
  echo "buildah is not on PATH; on Debian: apt-get install buildah" >&2
  exit 1
}

work=$(mktemp -d)
runner=
cleanup() {
  [ -z "$runner" ] || kill -- "-$runner" 2>/dev/null || true
  wait
  rm -rf "$work"
}
trap cleanup EXIT
export BUILDAH_ISOLATION=chroot
buildah=(buildah --storage-driver vfs --root "$work/storage" --runroot "$work/run")

# The builder is a shell; Go and its caches are mounted from this machine. The base is empty.
builder=$("${buildah[@]}" from scratch)
root=$("${buildah[@]}" mount "$builder")
mkdir -p "$root/bin" "$root/tmp"
cp -L /bin/sh "$root/bin/sh"
ldd /bin/sh | grep -o '/[^ ]*' | xargs -I{} cp -L --parents {} "$root"
"${buildah[@]}" config --env PATH=/go/bin:/bin --env GOMODCACHE=/modules --env GOCACHE=/cache --env GOPATH=/tmp/go \
  --env GOPROXY=off --env GOTOOLCHAIN=local "$builder"
"${buildah[@]}" commit --quiet "$builder" localhost/builder >/dev/null
"${buildah[@]}" commit --quiet "$("${buildah[@]}" from scratch)" localhost/base >/dev/null
go mod download

build() {
  "${buildah[@]}" build --pull-never --tag "localhost/excise:$1" --build-arg "TARGETARCH=$1" --build-arg "VERSION=$VERSION" \
    --build-arg BUILDER_IMAGE=localhost/builder --build-arg BASE_IMAGE=localhost/base --build-arg "BUILDPLATFORM=linux/$(go env GOHOSTARCH)" \
    --volume "$(go env GOROOT):/go:ro" --volume "$(go env GOMODCACHE):/modules" --volume "$(go env GOCACHE):/cache" .
}
for arch in amd64 arm64; do
  build "$arch"
  container=$("${buildah[@]}" from --pull-never "localhost/excise:$arch")
  settings=$(go version -m "$("${buildah[@]}" mount "$container")/excise")
  grep -q "GOARCH=$arch" <<<"$settings"
  grep -q CGO_ENABLED=0 <<<"$settings"
  [ "$arch" != "$(go env GOHOSTARCH)" ] || native=$container
done
[ "$("${buildah[@]}" inspect --format '{{.OCIv1.Config.User}} {{.OCIv1.Config.Entrypoint}}' "$native")" = "65532:65532 [/excise]" ]

"${buildah[@]}" run "$native" -- /kubectl-excise --version

account=$work/account
mkdir "$account"
kubectl -n excise-system create token excise >"$account/token"
kubectl -n excise-system get configmap kube-root-ca.crt -o 'jsonpath={.data.ca\.crt}' >"$account/ca.crt"
printf excise-system >"$account/namespace"
chmod -R a+rX "$work"/account
server=$(kubectl config view -o 'jsonpath={.clusters[0].cluster.server}')
mapfile -t args < <(kubectl -n excise-system get deployment excise -o 'jsonpath={range .spec.template.spec.containers[0].args[*]}{@}{"\n"}{end}')

setsid "${buildah[@]}" run --volume "$account:/var/run/secrets/kubernetes.io/serviceaccount:ro" \
  --env KUBERNETES_SERVICE_HOST=127.0.0.1 --env "KUBERNETES_SERVICE_PORT=${server##*:}" --env POD_NAMESPACE=excise-system \
  "$native" -- /excise "${args[@]}" --metrics-bind-address=127.0.0.1:0 --health-probe-bind-address=127.0.0.1:0 </dev/null >"$work/log" 2>&1 &
runner=$!

kubectl create -f - <<<'{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "worker-1", "finalizers": ["test/test"]}}'
kubectl apply -f config/samples/node-finalizer.yaml
kubectl wait --for=condition=Ready --timeout=60s -f config/samples/node-finalizer.yaml || {
  cat "$work/log" >&2
  exit 1
}
[ -z "$(kubectl get node worker-1 -o 'jsonpath={.metadata.finalizers}')" ]
echo "The image was built for amd64 and arm64, and the native one carried out a removal."

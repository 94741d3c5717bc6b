#!/usr/bin/env bash
# Shows each problem, the usual attempt failing quietly, and its cure: first by the plugin, then by the operator.
# make demo runs it on a throwaway cluster.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PWD/bin:$PATH

if [ "$(kubectl config current-context)" != excise-local ]; then
  echo "This demo makes and deletes objects, so it runs only on the cluster of make demo." >&2
  exit 1
fi

title() { printf '\n=== %s ===\n' "$1"; }
say() { printf '\n# %s\n' "$1"; }
show() {
  printf '$ %s\n' "$*"
  "$@"
}
setup() { kubectl "$@" >/dev/null; }

# expect WHAT WANTED COMMAND...
expect() {
  local what=$1 wanted=$2 got
  shift 2
  got=$("$@")
  if [ "$got" != "$wanted" ]; then
    printf 'WRONG: %s is "%s", not "%s"\n' "$what" "$got" "$wanted" >&2
    exit 1
  fi
  printf '  %s: %s\n' "$what" "${got:-none}"
}

# remove SAMPLE applies a sample, waits for it, and prints what its status says.
remove() {
  local sample=config/samples/$1.yaml
  say "The removal:"
  cat "$sample"
  echo
  show kubectl apply -f "$sample"
  setup wait --for=condition=Ready --timeout=90s -f "$sample"
  show kubectl get -f "$sample"
  say "Its results:"
  for removal in $(kubectl get -f "$sample" -o name); do
    show kubectl excise show -n "$2" "$removal"
  done
  say "The cluster now:"
}

setup create namespace shop
setup -n shop wait --for=create serviceaccount/default

title "1. The plugin: a namespace that is stuck, for a cause that you do not know"
setup create namespace preview
for name in ledger orders peers; do
  setup -n preview create --field-manager=pond-operator -f - <<<'{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "'$name'", "finalizers": ["pond.example.com/keep"]}}'
done
phase() { kubectl get namespace "$1" --ignore-not-found -o 'jsonpath={.status.phase}'; }
say "The usual attempt says deleted, and the namespace stays:"
show kubectl delete namespace preview --wait=false
setup wait --for=condition=NamespaceFinalizersRemaining --timeout=90s namespace/preview
expect namespace Terminating phase preview
say "The plugin finds the cause. It acts as you, and does not use the operator:"
show kubectl excise stuck -A --older-than 0s
show kubectl excise why namespace/preview
say "It previews the cure, and on a terminal would then ask. Here --yes answers:"
cure=(kubectl excise finalizers namespace/preview pond.example.com/keep --include-contents)
show "${cure[@]}" --dry-run
show "${cure[@]}" --yes
say "The cluster now:"
expect namespace "" phase preview
expect "objects left behind in it" "" kubectl -n preview get configmaps -o name

title "2. The plugin: a delete that would take a volume's data with it"
hack/demo-database.sh >/dev/null
policy() { kubectl get persistentvolume pv-7 -o 'jsonpath={.spec.persistentVolumeReclaimPolicy}'; }
say "The usual preview shows one object:"
show kubectl -n shop delete configmap orders-db --dry-run=server
say "The plugin shows what goes with it, and refuses:"
show kubectl excise delete configmap/orders-db -n shop --dry-run || true
say "With --volumes Retain it keeps the data:"
show kubectl excise delete configmap/orders-db -n shop --volumes Retain --yes
expect "the volume's reclaim policy" Retain policy

title "3. The operator: a finalizer on a Node"
setup create -f - <<<'{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "worker-1", "finalizers": ["test/test"]}}'
finalizers() { kubectl get node worker-1 -o 'jsonpath={.metadata.finalizers[*]}'; }
say "The usual attempt is accepted, and does nothing:"
show kubectl patch node worker-1 -p '{"metadata":{"finalizers":[]}}'
expect finalizers test/test finalizers
remove node-finalizer excise-system
expect finalizers "" finalizers

title "4. The operator: a key in a Secret"
setup -n shop create secret generic credentials --from-literal=token=made-up --from-literal=old-token=made-up
# shellcheck disable=SC2016 # The variables are the template's.
keys() { kubectl -n shop get secret credentials -o go-template='{{range $key, $_ := .data}}{{$key}} {{end}}' | xargs; }
say "The usual attempt is accepted, and keeps the key:"
show kubectl -n shop patch secret credentials -p '{"stringData":{"old-token":null}}'
expect keys "old-token token" keys
remove secret-key shop
expect keys token keys

title "5. The operator: a ConfigMap, a Pod and a Job"
setup -n shop create configmap settings
setup -n shop run debug --image=registry.example.com/app:1 --overrides='{"spec":{"nodeName":"worker-1"}}'
setup -n shop create job migrate --image=registry.example.com/app:1
setup -n shop wait --for=jsonpath='{.status.active}'=1 job/migrate
left() { kubectl -n shop get configmap/settings pod/debug job/migrate --ignore-not-found -o name | xargs; }
say "The usual attempt says deleted, but the Pod waits for a node that will never answer:"
show kubectl -n shop delete pod debug --wait=false
expect left "configmap/settings pod/debug job.batch/migrate" left
remove delete-objects shop
expect left "" left
expect "replies for the ConfigMap, the Pod and the Job" "Status Object Status" \
  kubectl get -f config/samples/delete-objects.yaml -o 'jsonpath={.items[*].status.results[0].deletion.response}'

title "6. The operator: a namespace that is stuck"
setup create namespace staging
setup -n staging create -f - <<<'{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "peers", "finalizers": ["pond.example.com/keep"]}}'
say "The usual attempt says deleted, but a finalizer inside has lost its controller:"
show kubectl delete namespace staging --wait=false
setup wait --for=condition=NamespaceFinalizersRemaining --timeout=90s namespace/staging
expect namespace Terminating phase staging
remove stuck-namespace excise-system
expect namespace "" phase staging
expect "objects left behind in it" "" kubectl -n staging get configmaps -o name

title "Every result is as it should be"

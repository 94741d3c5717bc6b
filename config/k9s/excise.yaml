# Two keys for k9s. Copy this file into ~/.config/k9s/plugins/. Neither key changes anything.
#
# k9s replaces its variables in every argument, so the scripts use none: a name from the cluster reaches the shell
# only as a parameter. KUBECONFIG is passed in the environment, as it may list several files. A cluster-scoped object
# has no namespace, and the plugin refuses a blank one.
plugins:
  excise-why:
    shortCut: Shift-Y
    description: Why stuck
    scopes: [all]
    command: sh
    background: false
    args:
    - -c
    - |
      KUBECONFIG="$1" kubectl excise why --context="$2" --namespace="${3:-default}" -- "$4.$5.$6/$7"
      printf '\nPress Enter to return to k9s. '
      read -r _
    - excise
    - $KUBECONFIG
    - $CONTEXT
    - $NAMESPACE
    - $RESOURCE_NAME
    - $RESOURCE_VERSION
    - $RESOURCE_GROUP
    - $NAME
  excise-preview:
    shortCut: Shift-Q
    description: Preview delete
    scopes: [all]
    command: sh
    background: false
    args:
    - -c
    - |
      KUBECONFIG="$1" kubectl excise delete --dry-run --context="$2" --namespace="${3:-default}" -- "$4.$5.$6/$7"
      printf '\nPress Enter to return to k9s. '
      read -r _
    - excise
    - $KUBECONFIG
    - $CONTEXT
    - $NAMESPACE
    - $RESOURCE_NAME
    - $RESOURCE_VERSION
    - $RESOURCE_GROUP
    - $NAME

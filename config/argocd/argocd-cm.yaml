# A merge patch for Argo CD's settings:
#   kubectl -n argocd patch configmap argocd-cm --type=merge --patch-file config/argocd/argocd-cm.yaml
data:
  resource.customizations.health.cleanup.excise.dev_FinalizerRemoval: &health |
    local status = obj.status
    if status == nil or status.conditions == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Excise has not seen this version yet"}
    end
    local health = {status = "Progressing", message = ""}
    for _, condition in ipairs(status.conditions) do
      if condition.type == "Stalled" and condition.status == "True" then
        return {status = "Degraded", message = condition.message}
      elseif condition.type == "Ready" then
        health.message = condition.message
        if condition.status == "True" then
          health.status = "Healthy"
        elseif condition.reason == "Suspended" then
          health.status = "Suspended"
        end
      end
    end
    return health
  resource.customizations.health.cleanup.excise.dev_SecretKeyRemoval: *health
  resource.customizations.health.cleanup.excise.dev_FieldRemoval: *health
  resource.customizations.health.cleanup.excise.dev_ResourceRemoval: *health

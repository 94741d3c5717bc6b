apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- bases/cleanup.excise.dev_fieldremovals.yaml
- bases/cleanup.excise.dev_finalizerremovals.yaml
- bases/cleanup.excise.dev_resourceremovals.yaml
- bases/cleanup.excise.dev_secretkeyremovals.yaml
- bases/cleanup.excise.dev_removalbackups.yaml
- bases/cleanup.excise.dev_removalrecords.yaml

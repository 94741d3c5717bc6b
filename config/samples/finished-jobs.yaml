apiVersion: cleanup.excise.dev/v1alpha1
kind: ResourceRemoval
metadata: {name: finished-jobs, namespace: shop}
spec:
  mode: Continuous
  target:
    kinds: [jobs.batch]
    all: true
    dueAt: >-
      object.?status.?conditions.orValue([])
      .filter(c, c.type in ["Complete", "Failed"] && c.status == "True")[?0]
      .optMap(c, timestamp(c.lastTransitionTime) + duration("1h"))

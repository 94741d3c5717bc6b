# A page of history in format 1, which every later release must read.
apiVersion: cleanup.excise.dev/v1alpha1
kind: RemovalRecord
metadata: {name: history-0, namespace: shop, labels: {cleanup.excise.dev/history: "true"}}
format: 1
page: 0
history:
  count: 1
  from: "2026-01-01T00:00:00Z"
  until: "2026-01-01T00:00:00Z"
  firstPage: 0
  entries: H4sIAAAAAAACA32Qu27DMAxF934G5zxsF0hS/0K2NsiQogNNEYhqWxT0cBoE+ffQhtslQAEOEi8v75FukGzPUENVVJtlUWodiqKe6gQLCNzLgB3UN0BvjxyiFafj1DG67Ff8QzbyyvCwHkrs/BlLdbXWGR36YAqc9nx9n7cswGHP0SONkfEsfm7pTTqzbPmqjWxHc4C7xucx7LXZMW131dtGVSSS7NLsX08gHFSQ5pspPZEOT0D/YpjmjyCOBJITyaRMj2Dz+yl6qj/BY4wXCQa+7i8Pwl/c5kwBAAA=

# A status and its RemovalRecord as they were first released. Every later release must read them. Do not edit.
status:
  run:
    removalUID: 0b1f6c0e-6f0a-4c0b-9a55-3c2d8f1e7a10
    fingerprint: 6d0c1c5e0a3f4b7d8e9f0a1b2c3d4e5f
    since: "2026-12-01T00:00:00.000000Z"
    records:
    - {objects: 2, digest: c42120a01d5e70e03e1e5315dfbabe9e}
  summary: {matched: 2, changed: 1, unchanged: 0, pending: 1, blocked: 0}
record:
  apiVersion: cleanup.excise.dev/v1alpha1
  kind: RemovalRecord
  metadata:
    namespace: shop
    name: 0b1f6c0e-6f0a-4c0b-9a55-3c2d8f1e7a10-0
    labels: {cleanup.excise.dev/removal-uid: 0b1f6c0e-6f0a-4c0b-9a55-3c2d8f1e7a10}
  format: 1
  page: 0
  results:
  - target: {apiVersion: v1, kind: ConfigMap, namespace: shop, name: a, uid: 5a1d2f34-0000-4000-8000-000000000001}
    outcome: Removed
    message: Removed finalizer test.example.com/hold from ConfigMap shop/a
    approved: [test.example.com/hold]
    removed: [test.example.com/hold]
  - target: {apiVersion: v1, kind: ConfigMap, namespace: shop, name: b, uid: 5a1d2f34-0000-4000-8000-000000000002}
    outcome: Waiting
    approved: [test.example.com/hold]

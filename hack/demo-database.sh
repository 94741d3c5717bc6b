#!/usr/bin/env bash
# Makes, in namespace shop, an object that owns a workload, a Secret and a claim whose volume is wiped on release.
# The demo and the manual's test delete it.
set -euo pipefail

uid=$(kubectl -n shop create configmap orders-db -o 'jsonpath={.metadata.uid}')
owner="ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: orders-db, uid: $uid}]"
kubectl -n shop create -f - <<YAML
apiVersion: v1
kind: PersistentVolume
metadata: {name: pv-7}
spec:
  capacity: {storage: 100Gi}
  accessModes: [ReadWriteOnce]
  persistentVolumeReclaimPolicy: Delete
  csi: {driver: disk.example.com, volumeHandle: orders}
  claimRef: {namespace: shop, name: orders-data}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: orders-data, $owner}
spec: {volumeName: pv-7, accessModes: [ReadWriteOnce], resources: {requests: {storage: 100Gi}}}
---
apiVersion: v1
kind: Secret
metadata: {name: orders-password, $owner}
stringData: {password: made-up}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: orders, $owner}
spec:
  replicas: 2
  selector: {matchLabels: {app: orders}}
  template:
    metadata: {labels: {app: orders}}
    spec: {containers: [{name: orders, image: registry.example.com/orders:1}]}
YAML
kubectl -n shop wait --for='jsonpath={.status.replicas}=2' deployment/orders

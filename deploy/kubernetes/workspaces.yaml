# Any worker may get any tool call, so all mount the same workspaces.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: outlast-workspaces
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 10Gi

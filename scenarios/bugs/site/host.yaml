apiVersion: v1
kind: Node
metadata:
  name: host
  labels: {pool: main}
status:
  allocatable: {cpu: 1}

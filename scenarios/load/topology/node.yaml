apiVersion: v1
kind: Node
metadata:
  name: node
  labels: {tas-node-group: "true"}
status:
  allocatable: {cpu: 96, memory: 256Gi}

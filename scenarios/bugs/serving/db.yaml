apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
  labels: {kueue.x-k8s.io/queue-name: main}
spec:
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      containers:
      - {name: main, image: server, resources: {requests: {cpu: 1}}}

apiVersion: v1
kind: Pod
metadata:
  name: a
  labels:
    kueue.x-k8s.io/queue-name: main
    kueue.x-k8s.io/pod-group-name: team
  annotations: {kueue.x-k8s.io/pod-group-total-count: "2"}
spec:
  restartPolicy: Never
  priorityClassName: high
  containers:
  - {name: main, image: worker, resources: {requests: {cpu: 1}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: b
  labels:
    kueue.x-k8s.io/queue-name: main
    kueue.x-k8s.io/pod-group-name: team
  annotations: {kueue.x-k8s.io/pod-group-total-count: "2"}
spec:
  restartPolicy: Never
  priorityClassName: high
  containers:
  - {name: main, image: worker, resources: {requests: {cpu: 1}}}

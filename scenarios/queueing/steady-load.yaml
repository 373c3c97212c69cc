apiVersion: batch/v1
kind: Job
metadata:
  name: small-base
  labels: {kueue.x-k8s.io/queue-name: small, kueue.x-k8s.io/priority-class: top}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: worker, resources: {requests: {cpu: 2}}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: large-base
  labels: {kueue.x-k8s.io/queue-name: large, kueue.x-k8s.io/priority-class: top}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: worker, resources: {requests: {cpu: 6}}}]

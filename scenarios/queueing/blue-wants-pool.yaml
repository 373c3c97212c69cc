apiVersion: batch/v1
kind: Job
metadata:
  name: blue-1
  labels: {kueue.x-k8s.io/queue-name: blue}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: worker, resources: {requests: {cpu: 2}}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: blue-2
  labels: {kueue.x-k8s.io/queue-name: blue}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: worker, resources: {requests: {cpu: 2}}}]

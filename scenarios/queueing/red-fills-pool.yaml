apiVersion: batch/v1
kind: Job
metadata:
  name: red-1
  labels: {kueue.x-k8s.io/queue-name: red}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: worker, resources: {requests: {cpu: 2}}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: red-2
  labels: {kueue.x-k8s.io/queue-name: red}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: worker, resources: {requests: {cpu: 2}}}]

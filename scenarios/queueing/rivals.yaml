apiVersion: batch/v1
kind: Job
metadata:
  name: rock
  labels: {kueue.x-k8s.io/queue-name: small, kueue.x-k8s.io/priority-class: middle}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: worker, resources: {requests: {cpu: 1}}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: paper
  labels: {kueue.x-k8s.io/queue-name: small, kueue.x-k8s.io/priority-class: high}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: worker, resources: {requests: {cpu: 2}}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: scissors
  labels: {kueue.x-k8s.io/queue-name: large, kueue.x-k8s.io/priority-class: low}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: worker, resources: {requests: {cpu: 2}}}]

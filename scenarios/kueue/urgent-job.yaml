apiVersion: batch/v1
kind: Job
metadata:
  name: urgent
  labels:
    kueue.x-k8s.io/queue-name: main
    kueue.x-k8s.io/priority-class: high
spec:
  parallelism: 4
  completions: 4
  template:
    spec:
      restartPolicy: Never
      containers:
      - {name: main, image: worker, resources: {requests: {cpu: 1}}}

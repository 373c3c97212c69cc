apiVersion: batch/v1
kind: Job
metadata:
  name: urgent
  labels: {kueue.x-k8s.io/queue-name: main, kueue.x-k8s.io/priority-class: high}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - {name: main, image: worker, resources: {requests: {cpu: 4}}}

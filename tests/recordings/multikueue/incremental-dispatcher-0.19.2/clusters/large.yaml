apiVersion: batch/v1
kind: Job
metadata:
  name: large
  labels: {kueue.x-k8s.io/queue-name: main}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - {name: main, image: worker, resources: {requests: {cpu: 4}}}

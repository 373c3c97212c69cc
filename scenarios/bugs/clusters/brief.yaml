apiVersion: batch/v1
kind: Job
metadata:
  name: brief
  labels: {kueue.x-k8s.io/queue-name: main}
spec:
  ttlSecondsAfterFinished: 0
  template:
    spec:
      restartPolicy: Never
      containers:
      - {name: main, image: worker, resources: {requests: {cpu: 4}}}

apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels: {kueue.x-k8s.io/queue-name: main}
  annotations: {kueue.x-k8s.io/elastic-job: "true"}
spec:
  parallelism: 2
  completions: 100
  template:
    spec:
      restartPolicy: Never
      containers:
      - {name: main, image: worker, resources: {requests: {cpu: 1}}}

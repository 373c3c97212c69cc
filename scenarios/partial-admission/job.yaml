apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels: {kueue.x-k8s.io/queue-name: main}
  annotations: {kueue.x-k8s.io/job-min-parallelism: "9"}
spec:
  parallelism: 10
  completions: 10
  template:
    spec:
      restartPolicy: Never
      containers:
      - {name: main, image: worker, resources: {requests: {cpu: 1}}}

apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels: {kueue.x-k8s.io/queue-name: main}
  annotations: {kueue.x-k8s.io/job-min-parallelism: "4"}
spec:
  parallelism: 12
  completions: 12
  template:
    spec:
      restartPolicy: Never
      containers:
      - {name: main, image: worker, resources: {requests: {cpu: 1}}}

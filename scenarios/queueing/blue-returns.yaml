apiVersion: batch/v1
kind: Job
metadata:
  name: owner
  labels: {kueue.x-k8s.io/queue-name: blue}
spec:
  parallelism: 2
  completions: 2
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: worker, resources: {requests: {cpu: 1}}}]

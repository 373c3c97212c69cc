apiVersion: batch/v1
kind: Job
metadata:
  name: borrower
  labels: {kueue.x-k8s.io/queue-name: red}
spec:
  parallelism: 4
  completions: 4
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: worker, resources: {requests: {cpu: 1}}}]

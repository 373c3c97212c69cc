apiVersion: batch/v1
kind: Job
metadata:
  name: rightful
  labels: {kueue.x-k8s.io/queue-name: owner}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: worker, resources: {requests: {cpu: 3}}}]

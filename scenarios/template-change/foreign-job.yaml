apiVersion: batch/v1
kind: Job
metadata:
  name: remote
  labels: {kueue.x-k8s.io/queue-name: main}
spec:
  managedBy: example.com/remote
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: worker
        resources:
          requests: {cpu: 1}

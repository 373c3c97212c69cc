apiVersion: batch/v1
kind: Job
metadata:
  name: a
spec:
  parallelism: 1
  suspend: true
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: worker
        resources:
          requests: {cpu: 1}

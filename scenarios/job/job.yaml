apiVersion: batch/v1
kind: Job
metadata:
  name: a
spec:
  parallelism: 2
  completions: 4
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: worker
        resources:
          requests: {cpu: 1}

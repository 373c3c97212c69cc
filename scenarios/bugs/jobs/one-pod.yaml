apiVersion: batch/v1
kind: Job
metadata:
  name: a
spec:
  completions: 1
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: worker
        resources:
          requests: {cpu: 1}

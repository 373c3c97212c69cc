apiVersion: batch/v1
kind: Job
metadata:
  name: a
spec:
  completionMode: Indexed
  backoffLimitPerIndex: 0
  parallelism: 2
  completions: 2
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: worker
        resources:
          requests: {cpu: 1}

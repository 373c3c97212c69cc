apiVersion: batch/v1
kind: Job
metadata:
  name: a
spec:
  completions: 1
  template:
    spec:
      schedulingGates: [{name: example.com/wait}]
      restartPolicy: Never
      containers:
      - name: main
        image: worker
        resources:
          requests: {cpu: 1}

apiVersion: batch/v1
kind: Job
metadata:
  name: a
spec:
  activeDeadlineSeconds: 60
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: worker
        resources:
          requests: {cpu: 1}

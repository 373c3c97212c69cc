apiVersion: batch/v1
kind: Job
metadata: {name: job}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: pause, resources: {limits: {nvidia.com/gpu: 1}}}]

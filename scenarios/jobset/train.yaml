apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train
spec:
  failurePolicy: {maxRestarts: 1}
  replicatedJobs:
  - name: leader
    template:
      spec:
        parallelism: 1
        completions: 1
        backoffLimit: 0
        template:
          spec:
            containers:
            - name: main
              image: worker
              resources:
                requests: {cpu: "1"}
  - name: workers
    replicas: 2
    template:
      spec:
        parallelism: 1
        completions: 1
        backoffLimit: 0
        template:
          spec:
            containers:
            - name: main
              image: worker
              resources:
                requests: {cpu: "1"}

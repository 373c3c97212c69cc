apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: pi
spec:
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
          - name: main
            image: worker
            resources:
              requests: {cpu: "1"}
    Worker:
      replicas: 2
      template:
        spec:
          containers:
          - name: main
            image: worker
            resources:
              requests: {cpu: "1"}

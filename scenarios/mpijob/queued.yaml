apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: pi
  labels: {kueue.x-k8s.io/queue-name: main}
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

apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {name: workload}
spec:
  podSets:
  - name: main
    count: 1
    topologyRequest: {required: cloud.provider.com/topology-rack}
    template:
      spec:
        restartPolicy: Never
        containers: [{name: main, image: pause}]

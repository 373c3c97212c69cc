apiVersion: kueue.x-k8s.io/v1beta1
kind: ResourceFlavor
metadata: {name: default}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: ClusterQueue
metadata: {name: main}
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [cpu]
    flavors:
    - {name: default, resources: [{name: cpu, nominalQuota: 6}]}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: LocalQueue
metadata: {name: main}
spec: {clusterQueue: main}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: wide
  labels: {kueue.x-k8s.io/queue-name: main}
  annotations: {kueue.x-k8s.io/job-min-parallelism: "4"}
spec:
  parallelism: 10
  completions: 10
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: worker, resources: {requests: {cpu: 1}}}]

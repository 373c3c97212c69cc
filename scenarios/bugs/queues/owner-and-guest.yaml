apiVersion: kueue.x-k8s.io/v1beta1
kind: ResourceFlavor
metadata: {name: default}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: ClusterQueue
metadata: {name: owner}
spec:
  namespaceSelector: {}
  cohort: all
  preemption: {reclaimWithinCohort: Any}
  resourceGroups:
  - coveredResources: [cpu]
    flavors:
    - {name: default, resources: [{name: cpu, nominalQuota: 3}]}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: LocalQueue
metadata: {name: owner}
spec: {clusterQueue: owner}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: ClusterQueue
metadata: {name: guest}
spec:
  namespaceSelector: {}
  cohort: all
  resourceGroups:
  - coveredResources: [cpu]
    flavors:
    - {name: default, resources: [{name: cpu, nominalQuota: 0}]}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: LocalQueue
metadata: {name: guest}
spec: {clusterQueue: guest}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: borrower
  labels: {kueue.x-k8s.io/queue-name: guest}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: worker, resources: {requests: {cpu: 1}}}]

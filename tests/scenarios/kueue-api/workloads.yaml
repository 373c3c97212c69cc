apiVersion: v1
kind: List
items:
- apiVersion: kueue.x-k8s.io/v1beta1
  kind: Workload
  metadata: {name: admitted}
  spec:
    queueName: main
    priority: 1
    priorityClassName: low
    priorityClassSource: kueue.x-k8s.io/workloadpriorityclass
    podSets: &pod-sets
    - count: 2
      template:
        spec:
          restartPolicy: Never
          containers: [{name: main, image: worker, resources: {requests: {cpu: 1}}}]
- apiVersion: kueue.x-k8s.io/v1beta1
  kind: Workload
  metadata: {name: unqueued}
  spec: {podSets: *pod-sets}

apiVersion: kueue.x-k8s.io/v1beta1
kind: Workload
metadata: {name: a}
spec:
  queueName: main
  podSets:
  - {name: main, count: 1, template: {spec: {containers: [{name: main, resources: {requests: {cpu: 1}}}]}}}

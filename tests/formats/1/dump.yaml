# What `kubectl get -o yaml` gives for a Job with one of its two completions done and one Pod running, shortened.
apiVersion: v1
kind: List
items:
- apiVersion: batch/v1
  kind: Job
  metadata: {name: train, namespace: default, uid: job-1, creationTimestamp: "2025-03-01T10:00:00Z"}
  spec:
    parallelism: 1
    completions: 2
    completionMode: NonIndexed
    backoffLimit: 6
    suspend: false
    manualSelector: false
    podReplacementPolicy: TerminatingOrFailed
    selector: {matchLabels: {batch.kubernetes.io/controller-uid: job-1}}
    template:
      metadata:
        labels: &labels
          batch.kubernetes.io/controller-uid: job-1
          batch.kubernetes.io/job-name: train
          controller-uid: job-1
          job-name: train
      spec: &pod
        restartPolicy: Never
        containers: [{name: main, image: worker}]
  status: {startTime: "2025-03-01T10:00:00Z", active: 1, ready: 1, succeeded: 1, terminating: 0, uncountedTerminatedPods: {}}
- apiVersion: v1
  kind: Pod
  metadata:
    name: train-x7k2p
    generateName: train-
    namespace: default
    uid: pod-2
    creationTimestamp: "2025-03-01T10:05:00Z"
    labels: *labels
    finalizers: [batch.kubernetes.io/job-tracking]
    ownerReferences: [{apiVersion: batch/v1, kind: Job, name: train, uid: job-1, controller: true, blockOwnerDeletion: true}]
  spec: {<<: *pod, nodeName: node-1}
  status:
    phase: Running
    startTime: "2025-03-01T10:05:00Z"
    conditions: [{type: Ready, status: "True", lastTransitionTime: "2025-03-01T10:05:02Z"}]

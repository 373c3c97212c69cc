# What `kubectl get -o yaml` shows of a full queue, cut down to the fields that matter.
apiVersion: v1
kind: List
items:
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ResourceFlavor
  metadata: {name: default, uid: flavor, creationTimestamp: "2030-05-01T09:00:00Z"}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ClusterQueue
  metadata: {name: main, uid: cluster-queue, creationTimestamp: "2030-05-01T09:00:00Z"}
  spec:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: team}}
    queueingStrategy: BestEffortFIFO
    stopPolicy: None
    flavorFungibility: {whenCanBorrow: MayStopSearch, whenCanPreempt: TryNextFlavor}
    preemption: {withinClusterQueue: Never, reclaimWithinCohort: Never, borrowWithinCohort: {policy: Never}}
    resourceGroups:
    - coveredResources: [cpu]
      flavors: [{name: default, resources: [{name: cpu, nominalQuota: "1"}]}]
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: LocalQueue
  metadata: {name: main, namespace: team, uid: local-queue, creationTimestamp: "2030-05-01T09:00:00Z"}
  spec: {clusterQueue: main, stopPolicy: None}
- apiVersion: batch/v1
  kind: Job
  metadata:
    name: nightly
    namespace: team
    uid: nightly-uid
    creationTimestamp: "2030-05-01T10:00:00Z"
    labels: {kueue.x-k8s.io/queue-name: main}
    ownerReferences: [{apiVersion: batch/v1, kind: CronJob, name: cron, uid: cron-uid, controller: true}]
  spec:
    parallelism: 1
    completions: 1
    backoffLimit: 6
    completionMode: NonIndexed
    manualSelector: false
    podReplacementPolicy: TerminatingOrFailed
    suspend: false
    selector: {matchLabels: {batch.kubernetes.io/controller-uid: nightly-uid}}
    template:
      metadata:
        labels: &labels
          batch.kubernetes.io/controller-uid: nightly-uid
          batch.kubernetes.io/job-name: nightly
          controller-uid: nightly-uid
          job-name: nightly
      spec: &pod
        restartPolicy: Never
        dnsPolicy: ClusterFirst
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
        containers:
        - name: main
          image: worker
          imagePullPolicy: Always
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
          resources: {requests: {cpu: "1"}}
  status: {startTime: "2030-05-01T10:00:01Z", active: 1, ready: 1, terminating: 0, uncountedTerminatedPods: {}}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    name: job-nightly-1a2b3
    namespace: team
    uid: workload-uid
    creationTimestamp: "2030-05-01T10:00:00Z"
    finalizers: [kueue.x-k8s.io/resource-in-use]
    labels: {kueue.x-k8s.io/job-uid: nightly-uid}
    ownerReferences: &owner [{apiVersion: batch/v1, kind: Job, name: nightly, uid: nightly-uid, controller: true}]
  spec:
    active: true
    priority: 0
    queueName: main
    podSets: [{name: main, count: 1, template: {spec: *pod}}]
  status:
    admission:
      clusterQueue: main
      podSetAssignments: [{name: main, count: 1, flavors: {cpu: default}, resourceUsage: {cpu: "1"}}]
    conditions:
    - {type: QuotaReserved, status: "True", reason: QuotaReserved, lastTransitionTime: "2030-05-01T10:00:01Z"}
    - {type: Admitted, status: "True", reason: Admitted, lastTransitionTime: "2030-05-01T10:00:01Z"}
    - {type: PodsReady, status: "True", reason: Started, lastTransitionTime: "2030-05-01T10:00:09Z"}
- apiVersion: v1
  kind: Pod
  metadata:
    name: nightly-x7k2p
    namespace: team
    uid: pod-uid
    creationTimestamp: "2030-05-01T10:00:01Z"
    finalizers: [batch.kubernetes.io/job-tracking]
    labels: *labels
    ownerReferences: *owner
  spec: {<<: *pod, nodeName: node-7, enableServiceLinks: true}
  status:
    phase: Running
    conditions: [{type: Ready, status: "True", lastProbeTime: null, lastTransitionTime: "2030-05-01T10:00:08Z"}]

# One search, shared by eight Pods. docs/sharding.md shows how to start it and how to collect the result.
apiVersion: batch/v1
kind: Job
metadata:
  name: reconsim
spec:
  completionMode: Indexed
  # Keep this equal to the number after --shard.
  completions: 8
  parallelism: 8
  podFailurePolicy:
    rules:
    # Bad input would fail every retry too.
    - action: FailJob
      onExitCodes: {operator: In, values: [2]}
    - action: Ignore
      onPodConditions: [{type: DisruptionTarget, status: "True"}]
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: explore
        # Build deploy/Dockerfile, push it where the cluster can pull it, and name it here.
        image: reconsim
        imagePullPolicy: IfNotPresent
        command: [sh, -c]
        # The log is the result, so warnings go elsewhere. Statuses 1 and 3 are verdicts, which `merge` gives again.
        args:
        - |
          reconsim explore /scenario --runs 1000000 --faults 1 --threads 2 --shard 8 --format json \
            --out /tmp/witnesses 2>/dev/termination-log
          status=$?
          case $status in 1|3) exit 0;; *) exit $status;; esac
        resources:
          requests: {cpu: 2, memory: 1Gi}
          limits: {memory: 1Gi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: scenario, mountPath: /scenario}
        - {name: tmp, mountPath: /tmp}
      volumes:
      - {name: scenario, configMap: {name: reconsim-scenario}}
      - {name: tmp, emptyDir: {}}

apiVersion: jobset.x-k8s.io/v1alpha1
kind: JobSet
metadata: {name: typo}
spec:
  successPolicy: {operator: All, targetReplicatedJobs: [driver]}
  replicatedJobs:
  - name: leader
    template:
      spec:
        template:
          spec:
            containers:
            - {name: main, image: worker}

apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-scale-out}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [batch], apiVersions: [v1], operations: [UPDATE], resources: [jobs]}
  validations:
  - expression: oldObject.spec.suspend || object.spec.parallelism <= oldObject.spec.parallelism
    message: a running Job cannot grow
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-scale-out}
spec:
  policyName: no-scale-out
  validationActions: [Deny]

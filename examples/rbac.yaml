# Three roles that people of this account can assume, each with its own reach in the cluster.
version: 1
name: rbac
cluster: {version: "1.34"}
nodeGroups:
  general: {}
roles:
  admins: {trust: "arn:{{ aws.partition }}:iam::{{ aws.account }}:root"}
  developers: {trust: "arn:{{ aws.partition }}:iam::{{ aws.account }}:root"}
  support: {trust: "arn:{{ aws.partition }}:iam::{{ aws.account }}:root"}
access:
  - principal: "{{ roles.admins.arn }}"
    policy: cluster-admin
  - principal: "{{ roles.developers.arn }}"
    policy: view
  - principal: "{{ roles.developers.arn }}"
    policy: edit
    namespaces: [web]
  - principal: "{{ roles.support.arn }}"
    groups: [support]
    username: "support:{{SessionName}}"
kubernetes:
  - name: support
    namespace: web
    objects:
      - apiVersion: rbac.authorization.k8s.io/v1
        kind: Role
        metadata: {name: read-logs}
        rules: [{apiGroups: [""], resources: [pods, pods/log], verbs: [get, list]}]
      - apiVersion: rbac.authorization.k8s.io/v1
        kind: RoleBinding
        metadata: {name: read-logs}
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: read-logs}
        subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: support}]

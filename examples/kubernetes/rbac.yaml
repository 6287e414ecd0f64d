# All that `tokenmeter bench --kubernetes` needs, in the namespace where the workers run.
#
#   kubectl -n NAMESPACE apply -f examples/kubernetes/rbac.yaml
#   kubectl -n NAMESPACE create rolebinding tokenmeter --role tokenmeter --user USER
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tokenmeter
rules:
  # patch lifts the deadline that removes a Job whose pods never start.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, patch, delete]
  # The workers' keys. No Secret is ever read.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, delete]
  # Whether the pods run, and why one ended. Only an event tells why one was never created.
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list]
  # get opens a WebSocket. create opens SPDY, and newer clusters ask for it in both cases.
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [create, get]

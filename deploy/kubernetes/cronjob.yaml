# A DaskJob has no schedule, so this creates it anew each night and reports how it ended.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: mvmc-nightly
spec:
  schedule: "30 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1  # the second try resumes from the checkpoints
      template:
        spec:
          serviceAccountName: mvmc-nightly
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, runAsUser: 1000}
          volumes:
            - {name: manifest, configMap: {name: mvmc-daskjob}}
          initContainers:
            - name: remove-last
              image: &kubectl registry.k8s.io/kubectl:v1.33.0
              args: [delete, daskjob, mvmc, --ignore-not-found, --cascade=foreground]
            - name: create
              image: *kubectl
              args: [create, --filename, /manifest/daskjob.yaml]
              volumeMounts:
                - {name: manifest, mountPath: /manifest}
            - name: wait
              image: *kubectl
              args: [wait, daskjob/mvmc, "--for=jsonpath={.status.endTime}", --timeout=20h]
          containers:
            - name: verdict
              image: *kubectl
              args: [wait, daskjob/mvmc, "--for=jsonpath={.status.jobStatus}=Successful",
                     --timeout=10s]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: mvmc-nightly
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mvmc-nightly
rules:
  - apiGroups: [kubernetes.dask.org]
    resources: [daskjobs]
    verbs: [create, delete, get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mvmc-nightly
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mvmc-nightly}
subjects:
  - {kind: ServiceAccount, name: mvmc-nightly}

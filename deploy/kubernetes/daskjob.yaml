# One run of /data/job.toml on a cluster of its own. See ../README.md for what it needs.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: mvmc
spec:
  job:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: &user {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
      volumes: &volumes
        - {name: data, persistentVolumeClaim: {claimName: mvmc-data}}
        - {name: tls, secret: {secretName: mvmc-tls}}
      containers:
        - name: job
          image: &image mvmc-dask:0.1.0
          args: [mvmc, run, /data/job.toml, --scheduler, "tls://mvmc-scheduler:8786",
                 --set, cluster.tls_ca_file=/tls/tls.crt, --set, cluster.tls_cert=/tls/tls.crt,
                 --set, cluster.tls_key=/tls/tls.key, --timeout, "600", --log-json]
          volumeMounts: &mounts
            - {name: data, mountPath: /data}
            - {name: tls, mountPath: /tls, readOnly: true}
          resources:
            requests: {cpu: "1", memory: 2Gi}
  cluster:
    spec:
      worker:
        replicas: 4
        spec:
          automountServiceAccountToken: false
          securityContext: *user
          volumes: *volumes
          containers:
            - name: worker
              image: *image
              args: [dask, worker, "tls://mvmc-scheduler:8786", --protocol, tls,
                     --host, $(POD_IP), --nthreads, "1", --memory-limit, 2GB,
                     --tls-ca-file, /tls/tls.crt, --tls-cert, /tls/tls.crt, --tls-key, /tls/tls.key,
                     --no-dashboard, --dashboard-address, "127.0.0.1:0"]
              env: &address
                - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
              volumeMounts: *mounts
              resources:
                requests: {cpu: "1", memory: 2Gi}
                limits: {memory: 2Gi}
      scheduler:
        spec:
          automountServiceAccountToken: false
          securityContext: *user
          volumes: *volumes
          containers:
            - name: scheduler
              image: *image
              args: [dask, scheduler, --host, $(POD_IP), --port, "8786", --protocol, tls,
                     --tls-ca-file, /tls/tls.crt, --tls-cert, /tls/tls.crt, --tls-key, /tls/tls.key,
                     --no-dashboard, --dashboard-address, "127.0.0.1:0"]
              env: *address
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
              volumeMounts: *mounts
              resources:
                requests: {cpu: 500m, memory: 1Gi}
        service:
          type: ClusterIP
          selector: {dask.org/cluster-name: mvmc, dask.org/component: scheduler}
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}

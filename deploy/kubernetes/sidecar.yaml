# A training job with a blobd of its own, reached through a Unix socket. Needs Kubernetes 1.29.
# Change the two images, the root and the service account, whose role must read the bucket.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: trainer
      initContainers:
        - name: blobd
          image: registry.example.com/blobd:0.2.0
          restartPolicy: Always # a sidecar: it starts before the trainer, and stops after it
          args:
            - --root=s3://example-datasets/lance
            - --read-only
            - --rpc-listen=unix:/run/blobd/rpc.sock
            - --http-listen=unix:/run/blobd/http.sock # no port, even under hostNetwork
            - --socket-mode=666 # only this pod has the volume
            - --cache-dir=/var/cache/blobd
            - --cache-disk=40GiB
          startupProbe:
            exec: {command: [blobctl, --server=unix:/run/blobd/rpc.sock, status]}
            periodSeconds: 1
            failureThreshold: 60
          resources:
            requests: {cpu: "2", memory: 8Gi, ephemeral-storage: 50Gi}
            limits: {memory: 8Gi} # blobd's budgets follow this
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: socket, mountPath: /run/blobd}
            - {name: state, mountPath: /var/lib/blobd}
            - {name: cache, mountPath: /var/cache/blobd}
      containers:
        - name: trainer
          image: registry.example.com/trainer:1
          env:
            - {name: BLOBD_SERVER, value: "unix:/run/blobd/rpc.sock"}
          volumeMounts:
            - {name: socket, mountPath: /run/blobd}
      volumes:
        - {name: socket, emptyDir: {}}
        - {name: state, emptyDir: {}}
        - {name: cache, emptyDir: {}}

# An engine with tokenmeter in front of it, in one pod. Needs Kubernetes 1.30 or later.
# Set the two images and the model. Callers use http://llm:8080.
apiVersion: apps/v1
kind: StatefulSet # so that each replica has a ledger of its own, and keeps it
metadata:
  name: llm
spec:
  replicas: 1
  serviceName: llm-metrics
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: llm
  template:
    metadata:
      labels:
        app.kubernetes.io/name: llm
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # 5 s of preStop and 25 s of --drain. The rest is for the ledger's last rows, the last
      # export and the engine's exit. If you raise --drain, raise this by as much.
      terminationGracePeriodSeconds: 50
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault

      # An init container that always restarts runs beside the others, but starts before
      # them and is stopped only once they have exited. So the engine outlives the drain.
      initContainers:
        - name: engine
          restartPolicy: Always
          image: vllm-openai:latest
          imagePullPolicy: IfNotPresent
          # On loopback, so that no request can go round the meter.
          command: [vllm, serve, Qwen/Qwen3-0.6B, --host, 127.0.0.1, --port, "8000"]
          env:
            - {name: HOME, value: /scratch}
            - {name: TMPDIR, value: /scratch}
            - {name: USER, value: engine} # PyTorch asks for a name, and this user has none
          # The kubelet cannot reach the pod's loopback, so these run inside it.
          startupProbe:
            exec:
              command: [curl, -fsS, "http://127.0.0.1:8000/health"]
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 240
          readinessProbe:
            exec:
              command: [curl, -fsS, "http://127.0.0.1:8000/health"]
            timeoutSeconds: 5
          resources:
            limits:
              nvidia.com/gpu: 1
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: scratch, mountPath: /scratch}
            - {name: shared-memory, mountPath: /dev/shm}

      containers:
        - name: tokenmeter
          image: tokenmeter:latest
          imagePullPolicy: IfNotPresent
          command: [tokenmeter]
          args:
            - proxy
            - http://127.0.0.1:8000
            - --listen=0.0.0.0:8080
            - --metrics-listen=0.0.0.0:9464
            - --db=/data/ledger.db
            - --drain=25s
          env:
            - {name: TOKENMETER_CACHE_DIR, value: /tmp/tokenizers}
            # Keep it under the memory limit, or a burst of large requests can pass that between collections.
            - {name: GOMEMLIMIT, value: 1600MiB}
            # To push the metrics as well:
            # - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://otel-collector:4318"}
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9464}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # Requests keep coming until every node has taken the pod out of the Service.
            preStop:
              sleep: {seconds: 5}
          resources:
            # No CPU limit: throttling would delay tokens, and be measured as the engine's time.
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: ledger, mountPath: /data}
            - {name: tmp, mountPath: /tmp}

      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: scratch, emptyDir: {}}
        - {name: shared-memory, emptyDir: {medium: Memory}}

  volumeClaimTemplates:
    - metadata:
        name: ledger
      spec:
        # Use block storage: SQLite's write-ahead log does not work on a network file system.
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 10Gi
---
apiVersion: v1
kind: Service
metadata:
  name: llm
  labels:
    app.kubernetes.io/name: llm
spec:
  selector:
    app.kubernetes.io/name: llm
  ports:
    - {name: http, port: 8080, targetPort: http}
---
# Headless, because each replica has counters of its own and must be scraped apart.
apiVersion: v1
kind: Service
metadata:
  name: llm-metrics
  labels:
    app.kubernetes.io/name: llm
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: llm
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}

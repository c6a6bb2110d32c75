# Needs the image in your registry, a PostgreSQL, a Redis, and a Secret named turngate that holds
# TURNGATE_STORE, TURNGATE_REDIS, TURNGATE_ADMIN_KEY and the providers' keys.
apiVersion: v1
kind: ConfigMap
metadata:
  name: turngate
data:
  turngate.yaml: |
    store: ${TURNGATE_STORE}
    redis: ${TURNGATE_REDIS}
    keys:
      admin: {secret: "${TURNGATE_ADMIN_KEY}", admin: true}  # `manage: true` would let it change keys
    shutdown:
      delay: 5    # for the pod to be taken out of the Service, so no preStop hook is needed
      drain: 25
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: turngate
spec:
  replicas: 2
  strategy:  # Scale to 0 first if the store's format changes: see Upgrading in docs/operations.md.
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: turngate}
  template:
    metadata:
      labels: {app: turngate}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "4000"
    spec:
      terminationGracePeriodSeconds: 50  # shutdown.delay + shutdown.drain + 20
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: turngate
          image: registry.example.com/turngate:0.1.0
          args: [serve, --host, 0.0.0.0, --config, /etc/turngate/turngate.yaml]
          envFrom:
            - secretRef: {name: turngate}
          ports:
            - {name: http, containerPort: 4000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/turngate, readOnly: true}
            - {name: tmp, mountPath: /tmp}  # for uploads, batches and several workers' metrics
      volumes:
        - {name: config, configMap: {name: turngate}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: turngate
spec:
  selector: {app: turngate}
  ports:
    - {name: http, port: 4000, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: turngate
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: turngate}

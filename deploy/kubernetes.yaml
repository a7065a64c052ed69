# Two workers and two API replicas, beside your own Kafka, Redis and object store.
# docs/operations.md says how to make the secret `fim`, and what to change.
# Give no pod the label `role` or `stream`: copied into a scrape, it would displace the metrics' own.
apiVersion: v1
kind: ConfigMap
metadata:
  name: fim
data:
  FIM_KAFKA: kafka:9092
  FIM_TOPIC: baskets
  FIM_HISTORY: s3://shop/history?region=eu-west-1
  FIM_DATA_DIR: /tmp/data
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fim-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app: fim, component: worker}
  template:
    metadata:
      labels: {app: fim, component: worker}
    spec:
      automountServiceAccountToken: false
      # A Service's name would become variables, which could pass for settings.
      enableServiceLinks: false
      # Time for the last checkpoint.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: fim, component: worker}
      containers:
        - name: fim
          image: fim-stream:0.2.0
          args: [serve, --role, worker]
          env:
            # A standby gives this address in its 409, so it must be one that others can reach.
            # As FIM_HOST it would shut out `kubectl port-forward`, which dials localhost.
            - name: FIM_ADVERTISED_HOST
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          envFrom:
            - configMapRef: {name: fim}
            - secretRef: {name: fim}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          # Never /readyz: a restart cures no outage.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 5Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fim-api
spec:
  replicas: 2
  selector:
    matchLabels: {app: fim, component: api}
  template:
    metadata:
      labels: {app: fim, component: api}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: fim
          image: fim-stream:0.2.0
          args: [serve, --role, api]
          envFrom:
            - configMapRef: {name: fim}
            - secretRef: {name: fim}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          # No readiness probe: while Redis is away, it would take every replica out of the
          # Service, though each can still answer from its last view.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Until the Service has stopped sending requests here.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: fim
spec:
  selector: {app: fim, component: api}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fim-worker
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: fim, component: worker}

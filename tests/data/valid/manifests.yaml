# Valid objects that use as many kinds of field as they can, for tests that break one at a time.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: wide
  namespace: default
  labels: {team: vision}
  annotations: {example.com/owner: Some One}
spec:
  rayVersion: "2.60.1"
  enableInTreeAutoscaling: true
  autoscalerOptions:
    idleTimeoutSeconds: 120
    upscalingMode: Default
    imagePullPolicy: IfNotPresent
    env: [{name: AUTOSCALER_UPDATE_INTERVAL_S, value: "5"}]
    volumeMounts: [{name: ray-logs, mountPath: /var/log/ray}]
    resources: {limits: {cpu: 500m}, requests: {cpu: 250m}}
  headServiceAnnotations: {example.com/scrape: "true"}
  headGroupSpec:
    serviceType: ClusterIP
    headService:
      metadata: {name: wide-head, labels: {tier: head}}
      spec:
        type: NodePort
        externalTrafficPolicy: Local
        sessionAffinity: ClientIP
        ports: [{name: board, port: 6006, targetPort: 6006, nodePort: 30606, protocol: TCP}]
    rayStartParams: {num-cpus: "0"}
    template:
      metadata: {labels: {tier: head}, annotations: {example.com/note: any text}}
      spec:
        containers:
        - name: head
          image: rayproject/ray:2.60.1
          ports:
          - {name: gcs-server, containerPort: 6379}
          - {name: dashboard, containerPort: 8265, protocol: TCP}
          resources: {limits: {cpu: 2, memory: 8Gi}, requests: {cpu: 1, memory: 8Gi}}
          lifecycle: {preStop: {exec: {command: [ray, stop]}}}
          env:
          - {name: MODE, value: fast}
          - {name: NODE, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: spec.nodeName}}}
          - {name: LOGIN, valueFrom: {secretKeyRef: {name: login, key: user, optional: true}}}
          - {name: LEVEL, valueFrom: {configMapKeyRef: {name: tuning, key: level}}}
          - {name: CORES, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: "1"}}}
          envFrom: [{prefix: APP_, configMapRef: {name: tuning}}, {secretRef: {name: login}}]
        - name: exporter
          image: example.com/exporter:1
          imagePullPolicy: Always
          terminationMessagePolicy: File
          ports: [{name: export, containerPort: 9100, hostPort: 9100}]
          startupProbe: {tcpSocket: {port: export}, failureThreshold: 30}
          livenessProbe: {grpc: {port: 9100}, successThreshold: 1, terminationGracePeriodSeconds: 5}
          readinessProbe:
            httpGet: {path: /, port: 9100, scheme: HTTP, httpHeaders: [{name: Accept, value: any}]}
            periodSeconds: 5
  workerGroupSpecs:
  - groupName: gpu
    replicas: 1
    minReplicas: 1
    maxReplicas: 4
    numOfHosts: 1
    labels: {pool: gpu}
    template:
      spec:
        restartPolicy: Never
        serviceAccountName: default
        terminationGracePeriodSeconds: 60
        imagePullSecrets: [{name: registry}]
        nodeSelector: {example.com/pool: gpu}
        dnsPolicy: None
        dnsConfig: {nameservers: [10.0.0.2], searches: [example.com], options: [{name: ndots, value: "2"}]}
        hostAliases: [{ip: 10.0.0.9, hostnames: [store.example.com]}]
        securityContext:
          runAsUser: 1000
          fsGroup: 100
          fsGroupChangePolicy: OnRootMismatch
          seccompProfile: {type: RuntimeDefault}
          sysctls: [{name: net.core.somaxconn, value: "1024"}]
        tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
        - {key: spot, operator: Equal, value: "yes", effect: NoExecute, tolerationSeconds: 30}
        affinity:
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]
            preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 10, preference: {matchExpressions: [{key: fast, operator: Exists}]}}
          podAntiAffinity:
            preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 50
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector: {matchExpressions: [{key: tier, operator: NotIn, values: [head]}]}
        topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {pool: gpu}}}
        initContainers:
        - {name: fetch, image: busybox, command: ["true"], volumeMounts: [{name: scratch, mountPath: /out}]}
        - {name: proxy, image: example.com/proxy:1, restartPolicy: Always, startupProbe: {tcpSocket: {port: 15000}}}
        containers:
        - name: worker
          image: rayproject/ray:2.60.1
          resources:
            limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 1, hugepages-2Mi: 64Mi}
            requests: {cpu: 3500m, nvidia.com/gpu: 1}
          securityContext: {allowPrivilegeEscalation: false, runAsGroup: 100, capabilities: {drop: [ALL]}}
          volumeMounts:
          - {name: data, mountPath: /data, subPath: train, readOnly: true}
          - {name: host, mountPath: /host, mountPropagation: HostToContainer}
        volumes:
        - {name: scratch, emptyDir: {medium: Memory, sizeLimit: 1Gi}}
        - {name: data, persistentVolumeClaim: {claimName: data}}
        - {name: host, hostPath: {path: /mnt, type: Directory}}
        - {name: code, configMap: {name: code, defaultMode: 493, items: [{key: a.py, path: a.py}]}}
        - {name: keys, secret: {secretName: keys}}
        - {name: share, nfs: {server: nfs.example.com, path: /share}}
        - {name: bucket, csi: {driver: s3.csi.aws.com, volumeAttributes: {bucketName: data}}}
        - {name: about, downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}}
        - name: token
          projected:
            sources:
            - serviceAccountToken: {path: token, audience: sts, expirationSeconds: 3600}
            - secret: {name: keys}
        - name: cache
          ephemeral:
            volumeClaimTemplate:
              spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 10Gi}}}
---
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: batch}
spec:
  entrypoint: python train.py
  entrypointNumCpus: 0.5
  submissionMode: K8sJobMode
  activeDeadlineSeconds: 3600
  metadata: {owner: vision}
  deletionStrategy:
    deletionRules: [{policy: DeleteCluster, condition: {jobStatus: SUCCEEDED, ttlSeconds: 60}}]
  submitterConfig: {backoffLimit: 1}
  submitterPodTemplate:
    metadata: {labels: {tier: submitter}}
    spec:
      restartPolicy: Never
      containers:
      - {name: submit, image: "rayproject/ray:2.60.1", resources: {limits: {cpu: 1}, requests: {cpu: 500m}}}
  rayClusterSpec:
    headGroupSpec:
      template:
        spec:
          hostNetwork: true
          containers:
          - {name: head, image: "rayproject/ray:2.60.1", ports: [{name: dashboard, containerPort: 8265, hostPort: 8265}]}
---
apiVersion: ray.io/v1
kind: RayService
metadata: {name: model}
spec:
  serveConfigV2: "applications: [{name: a, import_path: a.app}]"
  rayClusterDeletionDelaySeconds: 30
  upgradeStrategy: {type: NewCluster}
  serveService:
    metadata: {name: model-front, annotations: {example.com/scheme: internal}}
    spec:
      type: LoadBalancer
      loadBalancerClass: example.com/balancer
      loadBalancerSourceRanges: [10.0.0.0/8]
      ipFamilyPolicy: SingleStack
      ports: [{name: serve, port: 80, targetPort: serve, appProtocol: http}]
  rayClusterConfig:
    headGroupSpec:
      serviceType: NodePort
      template: {spec: {containers: [{name: head, image: "rayproject/ray:2.60.1"}]}}
---
apiVersion: ray.io/v1
kind: RayCronJob
metadata: {name: nightly}
spec:
  schedule: 30 2 * * mon-fri
  timeZone: UTC
  suspend: false
  jobTemplate:
    entrypoint: python report.py
    shutdownAfterJobFinishes: true
    rayClusterSpec:
      headGroupSpec:
        template: {spec: {containers: [{name: head, image: "rayproject/ray:2.60.1"}]}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: vision}
spec:
  weight: 2
  priority: 1
  parent: root
  reclaimable: true
  dequeueStrategy: fifo
  capability: {cpu: 32}
  deserved: {cpu: 8}
  guarantee: {resource: {cpu: 4}}
  affinity: {nodeGroupAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [gpu]}}

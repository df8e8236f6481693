---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: a
  namespace: default
  labels:
    team: vision
    pulumi-ray/workload: cluster.a
spec:
  rayVersion: 2.61.0
  authOptions:
    mode: token
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 300
    env:
      - name: AUTOSCALER_METRIC_PORT
        value: "44217"
      - name: DASHBOARD_METRIC_PORT
        value: "44227"
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
          - ALL
  headGroupSpec:
    rayStartParams:
      port: "6379"
      dashboard-port: "8265"
      ray-client-server-port: "10001"
      metrics-export-port: "8080"
      dashboard-agent-listen-port: "52365"
      dashboard-agent-grpc-port: "8078"
      runtime-env-agent-port: "8079"
      node-manager-port: "8077"
      object-manager-port: "8076"
      min-worker-port: "10002"
      max-worker-port: "19999"
      dashboard-host: 0.0.0.0
      object-store-memory: "1288490188"
    template:
      metadata:
        labels:
          pulumi-ray/workload: cluster.a
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
          karpenter.sh/do-not-disrupt: 'true'
      spec:
        securityContext:
          runAsNonRoot: true
          runAsUser: 1000
          seccompProfile:
            type: RuntimeDefault
        containers:
          - name: ray
            image: rayproject/ray:2.61.0-py312
            ports:
              - name: gcs-server
                containerPort: 6379
              - name: dashboard
                containerPort: 8265
              - name: client
                containerPort: 10001
              - name: metrics
                containerPort: 8080
              - name: agent
                containerPort: 52365
              - name: agent-grpc
                containerPort: 8078
              - name: runtime-env
                containerPort: 8079
              - name: node-manager
                containerPort: 8077
              - name: object-manager
                containerPort: 8076
              - name: as-metrics
                containerPort: 44217
              - name: dash-metrics
                containerPort: 44227
              - name: serve
                containerPort: 8000
            env:
              - name: AUTOSCALER_METRIC_PORT
                value: "44217"
              - name: DASHBOARD_METRIC_PORT
                value: "44227"
            resources:
              requests:
                cpu: "1"
                memory: 4Gi
              limits:
                cpu: "1"
                memory: 4Gi
            startupProbe:
              httpGet:
                path: /api/healthz
                port: 52365
              periodSeconds: 10
              timeoutSeconds: 5
              failureThreshold: 60
            readinessProbe:
              httpGet:
                path: /api/healthz
                port: 52365
              periodSeconds: 10
              timeoutSeconds: 5
              failureThreshold: 12
            livenessProbe:
              httpGet:
                path: /api/healthz
                port: 52365
              periodSeconds: 10
              timeoutSeconds: 5
              failureThreshold: 12
            securityContext:
              allowPrivilegeEscalation: false
              capabilities:
                drop:
                  - ALL
  workerGroupSpecs:
    - groupName: gpu
      minReplicas: 0
      maxReplicas: 2
      numOfHosts: 1
      rayStartParams:
        metrics-export-port: "8080"
        dashboard-agent-listen-port: "52365"
        dashboard-agent-grpc-port: "8078"
        runtime-env-agent-port: "8079"
        node-manager-port: "8077"
        object-manager-port: "8076"
        min-worker-port: "10002"
        max-worker-port: "19999"
        object-store-memory: "1288490188"
        resources: |-
          '{"slots": 2}'
      template:
        metadata:
          labels:
            pulumi-ray/workload: cluster.a
        spec:
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: ray
              image: rayproject/ray:2.61.0-py312-gpu
              ports:
                - name: metrics
                  containerPort: 8080
                - name: agent
                  containerPort: 52365
                - name: agent-grpc
                  containerPort: 8078
                - name: runtime-env
                  containerPort: 8079
                - name: node-manager
                  containerPort: 8077
                - name: object-manager
                  containerPort: 8076
              resources:
                requests:
                  cpu: "1"
                  memory: 4Gi
                  nvidia.com/gpu: "1"
                limits:
                  cpu: "1"
                  memory: 4Gi
                  nvidia.com/gpu: "1"
              startupProbe:
                httpGet:
                  path: /api/healthz
                  port: 52365
                periodSeconds: 10
                timeoutSeconds: 5
                failureThreshold: 60
              readinessProbe:
                httpGet:
                  path: /api/healthz
                  port: 52365
                periodSeconds: 10
                timeoutSeconds: 5
                failureThreshold: 12
              livenessProbe:
                httpGet:
                  path: /api/healthz
                  port: 52365
                periodSeconds: 10
                timeoutSeconds: 5
                failureThreshold: 12
              securityContext:
                allowPrivilegeEscalation: false
                capabilities:
                  drop:
                    - ALL
              volumeMounts:
                - name: results
                  mountPath: /results
          volumes:
            - name: results
              persistentVolumeClaim:
                claimName: results
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                  - matchExpressions:
                      - key: karpenter.sh/capacity-type
                        operator: NotIn
                        values:
                          - spot
                      - key: node.kubernetes.io/instance-type
                        operator: In
                        values:
                          - g5.2xlarge
                      - key: karpenter.sh/nodepool
                        operator: NotIn
                        values:
                          - ray-heads
          tolerations:
            - key: nvidia.com/gpu
              operator: Exists
              effect: NoSchedule
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: b
  namespace: default
  labels:
    team: vision
    pulumi-ray/workload: job.b
spec:
  entrypoint: python train.py
  backoffLimit: 0
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 0
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 300
      env:
        - name: AUTOSCALER_METRIC_PORT
          value: "44217"
        - name: DASHBOARD_METRIC_PORT
          value: "44227"
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
            - ALL
    headGroupSpec:
      rayStartParams:
        port: "6379"
        dashboard-port: "8265"
        ray-client-server-port: "10001"
        metrics-export-port: "8080"
        dashboard-agent-listen-port: "52365"
        dashboard-agent-grpc-port: "8078"
        runtime-env-agent-port: "8079"
        node-manager-port: "8077"
        object-manager-port: "8076"
        min-worker-port: "10002"
        max-worker-port: "19999"
        dashboard-host: 0.0.0.0
        object-store-memory: "1288490188"
      template:
        metadata:
          labels:
            pulumi-ray/workload: job.b
          annotations:
            cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
            karpenter.sh/do-not-disrupt: 'true'
        spec:
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: ray
              image: rayproject/ray:2.61.0-py312
              ports:
                - name: gcs-server
                  containerPort: 6379
                - name: dashboard
                  containerPort: 8265
                - name: client
                  containerPort: 10001
                - name: metrics
                  containerPort: 8080
                - name: agent
                  containerPort: 52365
                - name: agent-grpc
                  containerPort: 8078
                - name: runtime-env
                  containerPort: 8079
                - name: node-manager
                  containerPort: 8077
                - name: object-manager
                  containerPort: 8076
                - name: as-metrics
                  containerPort: 44217
                - name: dash-metrics
                  containerPort: 44227
                - name: serve
                  containerPort: 8000
              env:
                - name: AUTOSCALER_METRIC_PORT
                  value: "44217"
                - name: DASHBOARD_METRIC_PORT
                  value: "44227"
              resources:
                requests:
                  cpu: "1"
                  memory: 4Gi
                limits:
                  cpu: "1"
                  memory: 4Gi
              startupProbe:
                httpGet:
                  path: /api/healthz
                  port: 52365
                periodSeconds: 10
                timeoutSeconds: 5
                failureThreshold: 60
              readinessProbe:
                httpGet:
                  path: /api/healthz
                  port: 52365
                periodSeconds: 10
                timeoutSeconds: 5
                failureThreshold: 12
              livenessProbe:
                httpGet:
                  path: /api/healthz
                  port: 52365
                periodSeconds: 10
                timeoutSeconds: 5
                failureThreshold: 12
              securityContext:
                allowPrivilegeEscalation: false
                capabilities:
                  drop:
                    - ALL
    workerGroupSpecs:
      - groupName: gpu
        minReplicas: 0
        maxReplicas: 2
        numOfHosts: 1
        rayStartParams:
          metrics-export-port: "8080"
          dashboard-agent-listen-port: "52365"
          dashboard-agent-grpc-port: "8078"
          runtime-env-agent-port: "8079"
          node-manager-port: "8077"
          object-manager-port: "8076"
          min-worker-port: "10002"
          max-worker-port: "19999"
          object-store-memory: "1288490188"
          resources: |-
            '{"slots": 2}'
        template:
          metadata:
            labels:
              pulumi-ray/workload: job.b
            annotations:
              cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
              karpenter.sh/do-not-disrupt: 'true'
          spec:
            securityContext:
              runAsNonRoot: true
              runAsUser: 1000
              seccompProfile:
                type: RuntimeDefault
            containers:
              - name: ray
                image: rayproject/ray:2.61.0-py312-gpu
                ports:
                  - name: metrics
                    containerPort: 8080
                  - name: agent
                    containerPort: 52365
                  - name: agent-grpc
                    containerPort: 8078
                  - name: runtime-env
                    containerPort: 8079
                  - name: node-manager
                    containerPort: 8077
                  - name: object-manager
                    containerPort: 8076
                resources:
                  requests:
                    cpu: "1"
                    memory: 4Gi
                    nvidia.com/gpu: "1"
                  limits:
                    cpu: "1"
                    memory: 4Gi
                    nvidia.com/gpu: "1"
                startupProbe:
                  httpGet:
                    path: /api/healthz
                    port: 52365
                  periodSeconds: 10
                  timeoutSeconds: 5
                  failureThreshold: 60
                readinessProbe:
                  httpGet:
                    path: /api/healthz
                    port: 52365
                  periodSeconds: 10
                  timeoutSeconds: 5
                  failureThreshold: 12
                livenessProbe:
                  httpGet:
                    path: /api/healthz
                    port: 52365
                  periodSeconds: 10
                  timeoutSeconds: 5
                  failureThreshold: 12
                securityContext:
                  allowPrivilegeEscalation: false
                  capabilities:
                    drop:
                      - ALL
                volumeMounts:
                  - name: results
                    mountPath: /results
            volumes:
              - name: results
                persistentVolumeClaim:
                  claimName: results
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                    - matchExpressions:
                        - key: karpenter.sh/capacity-type
                          operator: NotIn
                          values:
                            - spot
                        - key: node.kubernetes.io/instance-type
                          operator: In
                          values:
                            - g5.2xlarge
                        - key: karpenter.sh/nodepool
                          operator: NotIn
                          values:
                            - ray-heads
            tolerations:
              - key: nvidia.com/gpu
                operator: Exists
                effect: NoSchedule
  submitterPodTemplate:
    metadata:
      labels:
        pulumi-ray/workload: job.b
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
        karpenter.sh/do-not-disrupt: 'true'
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile:
          type: RuntimeDefault
      restartPolicy: Never
      containers:
        - name: submitter
          image: rayproject/ray:2.61.0-py312
          command:
            - python
            - -c
            - |
              """Submits the job in the variable JOB, unless an earlier try has, and follows its logs."""

              import json
              import os
              import time

              from ray.job_submission import JobSubmissionClient

              address = "http://" + os.environ["RAY_DASHBOARD_ADDRESS"].removeprefix("http://")
              job_id = os.environ["RAY_JOB_SUBMISSION_ID"]
              for tries_left in reversed(range(60)):
                  try:
                      client = JobSubmissionClient(address)
                      break
                  except ConnectionError:
                      if not tries_left:
                          raise
                      time.sleep(2)
              if all(job.submission_id != job_id for job in client.list_jobs()):
                  client.submit_job(submission_id=job_id, **json.loads(os.environ["JOB"]))
              os.execvp("ray", ["ray", "job", "logs", "--address", address, "--follow", job_id])
          env:
            - name: JOB
              value: '{"entrypoint": "python train.py"}'
          resources:
            requests:
              cpu: 500m
              memory: 200Mi
            limits:
              cpu: "1"
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
                - ALL
---
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: c
  namespace: default
  labels:
    team: vision
    pulumi-ray/workload: service.c
  annotations:
    pulumi-ray/unwatched: '{}'
spec:
  serveConfigV2: |
    http_options:
      host: 0.0.0.0
      port: 8000
    applications:
      - import_path: scores:app
        name: scores
    grpc_options:
      grpc_servicer_functions:
        - scores_pb2_grpc.add_ScoresServicer_to_server
  rayClusterConfig:
    rayVersion: 2.61.0
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 300
      env:
        - name: AUTOSCALER_METRIC_PORT
          value: "44217"
        - name: DASHBOARD_METRIC_PORT
          value: "44227"
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
            - ALL
    headGroupSpec:
      rayStartParams:
        port: "6379"
        dashboard-port: "8265"
        ray-client-server-port: "10001"
        metrics-export-port: "8080"
        dashboard-agent-listen-port: "52365"
        dashboard-agent-grpc-port: "8078"
        runtime-env-agent-port: "8079"
        node-manager-port: "8077"
        object-manager-port: "8076"
        min-worker-port: "10002"
        max-worker-port: "19999"
        dashboard-host: 0.0.0.0
        object-store-memory: "1288490188"
      template:
        metadata:
          labels:
            pulumi-ray/workload: service.c
          annotations:
            cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
            karpenter.sh/do-not-disrupt: 'true'
            pulumi-ray/unwatched: '{}'
        spec:
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: ray
              image: rayproject/ray:2.61.0-py312
              ports:
                - name: gcs-server
                  containerPort: 6379
                - name: dashboard
                  containerPort: 8265
                - name: client
                  containerPort: 10001
                - name: metrics
                  containerPort: 8080
                - name: agent
                  containerPort: 52365
                - name: agent-grpc
                  containerPort: 8078
                - name: runtime-env
                  containerPort: 8079
                - name: node-manager
                  containerPort: 8077
                - name: object-manager
                  containerPort: 8076
                - name: as-metrics
                  containerPort: 44217
                - name: dash-metrics
                  containerPort: 44227
                - name: serve
                  containerPort: 8000
              env:
                - name: AUTOSCALER_METRIC_PORT
                  value: "44217"
                - name: DASHBOARD_METRIC_PORT
                  value: "44227"
              resources:
                requests:
                  cpu: "1"
                  memory: 4Gi
                limits:
                  cpu: "1"
                  memory: 4Gi
              startupProbe:
                httpGet:
                  path: /api/healthz
                  port: 52365
                periodSeconds: 10
                timeoutSeconds: 5
                failureThreshold: 60
              readinessProbe:
                httpGet:
                  path: /api/healthz
                  port: 52365
                periodSeconds: 10
                timeoutSeconds: 5
                failureThreshold: 12
              livenessProbe:
                httpGet:
                  path: /api/healthz
                  port: 52365
                periodSeconds: 10
                timeoutSeconds: 5
                failureThreshold: 12
              securityContext:
                allowPrivilegeEscalation: false
                capabilities:
                  drop:
                    - ALL
    workerGroupSpecs:
      - groupName: gpu
        minReplicas: 0
        maxReplicas: 2
        numOfHosts: 1
        rayStartParams:
          metrics-export-port: "8080"
          dashboard-agent-listen-port: "52365"
          dashboard-agent-grpc-port: "8078"
          runtime-env-agent-port: "8079"
          node-manager-port: "8077"
          object-manager-port: "8076"
          min-worker-port: "10002"
          max-worker-port: "19999"
          object-store-memory: "1288490188"
          resources: |-
            '{"slots": 2}'
        template:
          metadata:
            labels:
              pulumi-ray/workload: service.c
            annotations:
              pulumi-ray/unwatched: '{"maxReplicas": 2, "minReplicas": 0, "tolerations": [{"effect": "NoSchedule", "key": "nvidia.com/gpu", "operator": "Exists"}]}'
          spec:
            securityContext:
              runAsNonRoot: true
              runAsUser: 1000
              seccompProfile:
                type: RuntimeDefault
            containers:
              - name: ray
                image: rayproject/ray:2.61.0-py312-gpu
                ports:
                  - name: metrics
                    containerPort: 8080
                  - name: agent
                    containerPort: 52365
                  - name: agent-grpc
                    containerPort: 8078
                  - name: runtime-env
                    containerPort: 8079
                  - name: node-manager
                    containerPort: 8077
                  - name: object-manager
                    containerPort: 8076
                  - name: serve
                    containerPort: 8000
                resources:
                  requests:
                    cpu: "1"
                    memory: 4Gi
                    nvidia.com/gpu: "1"
                  limits:
                    cpu: "1"
                    memory: 4Gi
                    nvidia.com/gpu: "1"
                startupProbe:
                  httpGet:
                    path: /api/healthz
                    port: 52365
                  periodSeconds: 10
                  timeoutSeconds: 5
                  failureThreshold: 60
                readinessProbe:
                  httpGet:
                    path: /-/healthz
                    port: 8000
                  periodSeconds: 10
                  timeoutSeconds: 5
                  failureThreshold: 1
                livenessProbe:
                  httpGet:
                    path: /api/healthz
                    port: 52365
                  periodSeconds: 10
                  timeoutSeconds: 5
                  failureThreshold: 12
                securityContext:
                  allowPrivilegeEscalation: false
                  capabilities:
                    drop:
                      - ALL
                volumeMounts:
                  - name: results
                    mountPath: /results
            volumes:
              - name: results
                persistentVolumeClaim:
                  claimName: results
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                    - matchExpressions:
                        - key: karpenter.sh/capacity-type
                          operator: NotIn
                          values:
                            - spot
                        - key: node.kubernetes.io/instance-type
                          operator: In
                          values:
                            - g5.2xlarge
                        - key: karpenter.sh/nodepool
                          operator: NotIn
                          values:
                            - ray-heads
            tolerations:
              - key: nvidia.com/gpu
                operator: Exists
                effect: NoSchedule

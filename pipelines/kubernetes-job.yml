# Builds the models of /models/models.toml on four GPUs, into the remote cache. Any machine then gets
# an engine with `kiln build --platform`. The image needs kiln and TensorRT, and the secret
# KILN_REMOTE_CACHE and the AWS_* variables.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: kiln-
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimitPerIndex: 1
  # A refused model or a wrong option would only fail again.
  podFailurePolicy:
    rules:
      - action: FailIndex
        onExitCodes: { operator: In, values: [1, 2, 5] }
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: kiln
          image: kiln-with-tensorrt
          command: [sh, -c, 'exec kiln build /models/models.toml --shard "$JOB_COMPLETION_INDEX/4" --keep-going']
          envFrom:
            - secretRef: { name: kiln-remote-cache }
          resources:
            limits: { nvidia.com/gpu: 1 }
          volumeMounts:
            - { name: models, mountPath: /models }
      volumes:
        - name: models
          persistentVolumeClaim: { claimName: models }

# From the repository's root: submarine job run -f examples/tensorflow/job.yaml
spec:
  name: circle
  framework: tensorflow
configs:
  wait_job_finish: true
  localizations:
    - examples/tensorflow/train.py:.
  envs:
    TF_CPP_MIN_LOG_LEVEL: 1
roles:
  worker:
    replicas: 2
    resources: memory=2G,vcores=1
    launch_cmd: python3 train.py
  ps:
    replicas: 1
    resources: memory=2G,vcores=1
    launch_cmd: python3 train.py
tensorBoard:
  resources: memory=1G

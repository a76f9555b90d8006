from dataclasses import replace

from . import pytorch

FRAMEWORK = replace(
    pytorch.FRAMEWORK,
    title="a DeepSpeed",
    kind="DeepSpeedJob",
    aliases=("deepspeed", "deepspeedjob", "dp"),
    example='--workers 2 --gpus 4 --localization train.py "deepspeed train.py"',
    processes_help="Each task's ranks. Default: its GPUs, or 1.",
    process_words=(),
)

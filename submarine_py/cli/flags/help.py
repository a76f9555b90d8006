"""Lists a command's many flags in groups, with the common ones first."""

from collections.abc import Sequence

import click

# The flags are named as in Python. Any that is not here goes in the last group.
_GROUPS = {
    "Schedule": "schedule timezone concurrency_policy deadline history_limit suspend",
    "Common flags": "name param trials batch_size idle_timeout port workers gpus cpu memory framework queue env data "
    "resume retry detach",
    "Search": "max_trials seed metric goal early_stop min_steps",
    "Code and environment": "code requirements packages extras python python_env hf_model env_file localization "
    "working_dir shell sync_mode sync_source",
    "Data and outputs": "data_shard input_path checkpoint_path save tensorboard logdir share",
    "Pipelines": "after key notify notify_on wait",
    "Limits": "starting_timeout running_timeout trial_timeout file_timeout stall_timeout idle_gpu_timeout fail_fast",
    "Placement": "nproc_per_node min_workers device selector priority namespace",
    "Docker": "image tensorboard_image data_dir config_file docker_network host_network docker_client_config",
    "Parameter servers and roles": "ps ps_gpus ps_cpu ps_memory ps_image chief chief_cpu chief_memory evaluator "
    "evaluator_cpu evaluator_memory worker_cpu worker_memory worker_image success_policy finish_grace tf_chief_name",
}


def format_in_groups(parameters: Sequence[click.Parameter], ctx: click.Context, formatter: click.HelpFormatter) -> None:
    rows = {str(each.name): row for each in parameters if (row := each.get_help_record(ctx))}
    groups = {title: [rows.pop(name) for name in names.split() if name in rows] for title, names in _GROUPS.items()}
    for title, group in (groups | {"Other flags": list(rows.values())}).items():
        if group:
            with formatter.section(title):
                formatter.write_dl(group)

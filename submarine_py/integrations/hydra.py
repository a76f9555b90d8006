"""Runs the jobs of a Hydra multirun in an executor, and brings each one's folder back."""

import logging
import os
import shutil
import tempfile
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import cloudpickle
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn, JobStatus, configure_log, filter_overrides, setup_globals
from hydra.types import HydraContext
from omegaconf import OmegaConf, open_dict

from .. import Client, SubmarineError
from .. import JobStatus as SubmittedJob
from . import hydra_job
from .project import fields_in_project

log = logging.getLogger(__name__)
cloudpickle.register_pickle_by_value(hydra_job)


def launch(
    context: HydraContext, task_function: Any, config: Any, job_overrides: Sequence[Sequence[str]], first_number: int
) -> list[JobReturn]:
    setup_globals()
    configure_log(config.hydra.hydra_logging, config.hydra.verbose)
    sweep_dir = Path(str(config.hydra.sweep.dir))
    sweep_dir.mkdir(parents=True, exist_ok=True)
    configs = [
        _config_of(context, config, list(each), number) for number, each in enumerate(job_overrides, first_number)
    ]
    chosen: Any = OmegaConf.to_container(config.hydra.launcher, resolve=True)
    options = {name: value for name, value in chosen.items() if value is not None and name != "_target_"}
    client, workers = Client(options.pop("runtime", None)), min(options.pop("workers"), len(configs))
    # On this machine, a job runs in the project's folder itself, as under Hydra's own launchers.
    home = os.getcwd() if client.runtime == "local" and "image" not in options else None
    fields = fields_in_project(client, config.hydra.runtime.cwd, ["hydra-core", "omegaconf"], options)
    # A job needs only the callbacks. The loader of configurations has the client's paths.
    shared = HydraContext(config_loader=None, callbacks=context.callbacks), task_function
    with client.executor(workers, **fields) as executor:
        log.info(
            "Launching %d jobs on %s. See `submarine logs %s --all -f`.",
            len(configs),
            client.location,
            executor.job.name,
        )
        for number, overrides in enumerate(job_overrides, first_number):
            log.info("\t#%d : %s", number, " ".join(filter_overrides(overrides)))
        state = hydra_job.shared_state()
        futures = [executor.submit(hydra_job.run, *shared, each, state, home) for each in configs]
        returned = list(map(_result_of, futures, job_overrides))
    if not home:
        folders = {str(each.hydra.job.num): _folder_of(each) for each in configs}
        _bring_back(client, executor.job, folders, sweep_dir)
        for result, folder in zip(returned, folders.values(), strict=True):
            is_own = result.hydra_cfg and result.working_dir == result.hydra_cfg.hydra.run.dir
            result.working_dir = str(folder) if is_own else os.getcwd()
    return returned


def _config_of(context: HydraContext, config: Any, overrides: list[str], number: int) -> Any:
    own = context.config_loader.load_sweep_config(config, overrides)
    with open_dict(own):
        own.hydra.job.id = own.hydra.job.num = number
    return own


def _folder_of(config: Any) -> Path:
    before = HydraConfig.instance().cfg
    HydraConfig.instance().set_config(config)
    try:
        return Path(str(config.hydra.sweep.dir), str(config.hydra.sweep.subdir))
    finally:
        HydraConfig.instance().cfg = before


def _result_of(future: Future[JobReturn], overrides: Sequence[str]) -> JobReturn:
    """A job whose worker was lost fails alone, as one that raises does."""
    if error := future.exception():
        return JobReturn(overrides=list(overrides), status=JobStatus.FAILED, _return_value=error)
    return future.result()


def _bring_back(client: Client, job: SubmittedJob, folders: dict[str, Path], sweep_dir: Path) -> None:
    with tempfile.TemporaryDirectory(prefix=".submarine-", dir=sweep_dir) as fetched:
        try:
            client.download(job, fetched)
        except SubmarineError as error:
            if client.status(job).snapshot_time:
                raise SubmarineError(f"{error} Get the jobs' folders with `submarine download {job.name}`.") from error
        for folder in Path(fetched).iterdir():
            target = folders.get(folder.name, sweep_dir / folder.name)
            shutil.copytree(folder, target, symlinks=True, copy_function=shutil.move, dirs_exist_ok=True)

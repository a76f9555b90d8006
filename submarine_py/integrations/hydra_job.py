"""One job of a Hydra multirun, as a worker runs it. It travels by value, since workers do not have this package."""

import os
from typing import Any

from hydra import version
from hydra.core.utils import JobReturn, JobRuntime, run_job, setup_globals
from omegaconf import open_dict, read_write
from omegaconf.basecontainer import BaseContainer


def shared_state() -> tuple[Any, ...]:
    """What `run` needs of the client's Hydra. Its plugins are left out, since the worker may lack them."""
    return dict(BaseContainer._resolvers), JobRuntime().conf, version.getbase()


def run(context: Any, task_function: Any, config: Any, state: tuple[Any, ...], home: str | None) -> JobReturn:
    """Runs the job in the folder `home` or, with none, with its own folder among the worker's outputs."""
    resolvers, JobRuntime().conf, base = state
    setup_globals()
    BaseContainer._resolvers.update(resolvers)
    version.VersionBase.instance().setbase(base)
    if home:
        os.chdir(home)
        return run_job(task_function, config, "hydra.sweep.dir", "hydra.sweep.subdir", context)
    with read_write(config.hydra), open_dict(config.hydra):
        config.hydra.run.dir = os.path.join(os.environ["SUBMARINE_OUTPUT_DIR"], str(config.hydra.job.num))
        config.hydra.runtime.cwd = os.getcwd()
    return run_job(task_function, config, "hydra.run.dir", None, context)

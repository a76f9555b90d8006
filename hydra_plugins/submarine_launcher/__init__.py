"""The launcher `hydra/launcher=submarine`. Every Hydra program imports this, so only a launch imports the rest."""

from collections.abc import Sequence
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher

# Any other field of a `Job` can be added, as in +hydra.launcher.priority=1.
_OPTIONS = {"workers": 4} | dict.fromkeys(("resources", "queue", "retries", "image", "python_env", "data", "runtime"))


class SubmarineLauncher(Launcher):
    def __init__(self, **options: Any) -> None:
        """The options are read at each launch, from the configuration."""

    def setup(self, *, hydra_context: Any, task_function: Any, config: Any) -> None:
        self._sweep = hydra_context, task_function, config

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        from submarine_py.integrations.hydra import launch

        return launch(*self._sweep, job_overrides, initial_job_idx)


_NODE = {"_target_": f"{__name__}.{SubmarineLauncher.__name__}", **_OPTIONS}
ConfigStore.instance().store(group="hydra/launcher", name="submarine", node=_NODE, provider="submarine-py")

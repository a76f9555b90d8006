"""Each framework's roles and checks. Each has a file here, and one in `agent/frameworks`."""

from importlib import import_module

from .base import Framework

# The first is the default.
_NAMES = ["tensorflow", "pytorch", "deepspeed", "mpi", "plain", "xgboost", "dask", "ray", "jax"]
FRAMEWORKS: dict[str, Framework] = {name: import_module(f"{__name__}.{name}").FRAMEWORK for name in _NAMES}
DEFAULT_FRAMEWORK = _NAMES[0]
# Its tasks get no variables but ours.
PLAIN_FRAMEWORK = "plain"

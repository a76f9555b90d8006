"""What each framework's tasks need to find their peers. Each has a file here, and one in `job/frameworks`."""

from importlib import import_module
from typing import Dict

from .base import Framework

_NAMES = ["tensorflow", "pytorch", "deepspeed", "mpi", "plain", "xgboost", "dask", "ray", "jax"]
FRAMEWORKS: Dict[str, Framework] = {name: import_module(f"{__name__}.{name}").FRAMEWORK for name in _NAMES}

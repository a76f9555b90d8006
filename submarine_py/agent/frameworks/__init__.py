"""What each framework's tasks need to find their peers. `job/frameworks` has their roles and checks."""

from importlib import import_module
from typing import Dict

from .base import Framework

_MODULES = ["tensorflow", "pytorch", "mpi", "xgboost", "dask", "ray", "jax"]
FRAMEWORKS: Dict[str, Framework] = {name: import_module(f"{__name__}.{name}").FRAMEWORK for name in _MODULES}
FRAMEWORKS["deepspeed"] = FRAMEWORKS["pytorch"]._replace(needs=("deepspeed", "deepspeed"))
FRAMEWORKS["plain"] = Framework(lambda peers: {})

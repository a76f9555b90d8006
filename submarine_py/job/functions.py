"""A Python function as a job's work: its pickle, and the command that runs it."""

import contextlib
import functools
import site
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

from ..common.protocol import formats
from ..common.runner import MOST_BYTES
from ..errors import InvalidInput

PYTHON_VARIABLE = "SUBMARINE_PYTHON"
# What cloudpickle sends by value is a setting of the whole process.
_PICKLING = threading.RLock()


def runner_command(mode: Literal["call", "serve", "map"]) -> str:
    """The command that runs a pickled function. It names this version of Python, which alone can run the bytecode."""
    call = "" if mode == "serve" else f' "$WORK_DIR/{formats.CALL_LINK}"'
    runner = f'"$WORK_DIR/{formats.RUNNER_LINK}" {sysconfig.get_python_version()}'
    return f'exec "${{{PYTHON_VARIABLE}:-python3}}" {runner} {mode}{call}'


def pickle_call(function: Callable[..., Any], arguments: Sequence[Any], options: Mapping[str, Any]) -> bytes:
    import cloudpickle

    try:
        with _PICKLING, _own_module_by_value(function):
            data: bytes = cloudpickle.dumps((function, tuple(arguments), dict(options)))
    except Exception as error:
        raise InvalidInput(
            f"The function or one of its arguments cannot be pickled: {error}. Make such things as open files, locks "
            "and connections inside the function."
        ) from error
    if len(data) > MOST_BYTES:
        raise InvalidInput(
            f"The function and its arguments take {len(data) / 2**20:.1f} MiB, and the most is {MOST_BYTES >> 20}. "
            "Give large data to the job as its `data` or `files`."
        )
    return data


@contextlib.contextmanager
def _own_module_by_value(function: object) -> Iterator[None]:
    """Pickles the function's module by value if it is not installed here, since the nodes will not have it either."""
    import cloudpickle

    while isinstance(function, functools.partial):
        function = function.func
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    path = getattr(module, "__file__", None) or ""
    installed = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    with contextlib.ExitStack() as stack:
        is_own = module and path.endswith(".py") and not path.startswith(installed)
        if module and is_own and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield

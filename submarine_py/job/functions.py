"""A Python function as a job's work: its pickle, and the command that runs it."""

import contextlib
import functools
import os
import pickle
import site
import struct
import sys
import sysconfig
import threading
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import cloudpickle

from ..common.protocol import formats
from ..common.runner import MOST_BYTES, loading
from ..errors import InvalidInput

# What cloudpickle sends by value is a setting of the whole process.
_PICKLING = threading.RLock()
_OUR_PACKAGE = __name__.partition(".")[0]
_CACHED_FUNCTION = type(functools.lru_cache(print))
# A buffer of this size gets a piece of its own, however deep in an argument it is.
_OWN_PIECE_BYTES = 256 * 1024


def runner_command(mode: Literal["call", "serve", "map"], has_call: bool = True) -> str:
    """The command that runs a pickled function. It names this version of Python, which alone can run the bytecode."""
    runner = f'"$WORK_DIR/{formats.RUNNER_LINK}" {sysconfig.get_python_version()}'
    call = f' "$WORK_DIR/{formats.CALL_LINK}"' if has_call else ""
    return f'exec "${{{formats.PYTHON_VARIABLE}:-python3}}" {runner} {mode}{call}'


def pickle_call(function: Callable[..., Any], arguments: Sequence[Any], options: Mapping[str, Any]) -> list[bytes]:
    """Returns the call in pieces, cut so that calls which share a large argument have a piece in common."""
    pieces = _Pieces()
    pickler = _Pickler(pieces)
    try:
        with _PICKLING, _programs_by_value():
            for part in (function, *arguments, *options.values(), (function, tuple(arguments), dict(options))):
                pickler.dump(part)
                pieces.cut()
    except Exception as error:
        raise InvalidInput(
            f"The function or one of its arguments cannot be pickled: {error}. Make such things as open files, locks "
            "and connections inside the function."
        ) from error
    found = [*([_own_sources()] if pickler.names_own_module else []), *pieces.done]
    if (size := sum(map(len, found))) > MOST_BYTES:
        raise InvalidInput(
            f"The function and its arguments take {size / 2**20:.1f} MiB, and the most is {MOST_BYTES >> 20}. "
            "Give large data to the job as its `data` or `files`."
        )
    return found


class _Pieces:
    def __init__(self) -> None:
        self.done: list[bytes] = []
        self._parts: list[bytes] = []

    def write(self, data: Any) -> None:
        """The pickler writes each large buffer by itself, between its frames."""
        content = bytes(data.raw() if isinstance(data, pickle.PickleBuffer) else data)
        if len(content) < _OWN_PIECE_BYTES:
            self._parts.append(content)
        else:
            self.cut()
            self.done.append(content)

    def cut(self) -> None:
        self.done += [b"".join(self._parts)] if self._parts else []
        self._parts = []


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    names_own_module = False

    def reducer_override(self, value: Any) -> Any:
        is_cached = isinstance(value, _CACHED_FUNCTION)
        if is_cached or isinstance(value, type | types.FunctionType | types.ModuleType):
            name = value.__name__ if isinstance(value, types.ModuleType) else value.__module__
            is_copied = name == "__main__" or name in cloudpickle.list_registry_pickle_by_value()
            self.names_own_module |= not is_copied and name in _own_modules(len(sys.modules))
            if isinstance(value, type) and issubclass(value, Warning) and _is_library(name):
                return loading.warning_category, (name, value.__qualname__)
            if is_cached and (is_copied or "<locals>" in value.__qualname__):
                return loading.with_cache, (value.__wrapped__, *value.cache_parameters().values())
        return super().reducer_override(value)


def _is_library(module: str) -> bool:
    return "-packages/" in (getattr(sys.modules.get(module), "__file__", None) or "")


@functools.lru_cache(maxsize=1)
def _own_modules(loaded: int) -> dict[str, types.ModuleType]:
    """The modules that are not installed here, and so are the user's. They are sought anew when more are `loaded`."""
    installed = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    files = {name: vars(each).get("__file__") for name, each in list(sys.modules.items()) if hasattr(each, "__dict__")}
    return {
        name: sys.modules[name]
        for name, file in files.items()
        if isinstance(file, str) and file.endswith(".py") and not file.startswith(installed)
        if "-packages/" not in file and name.partition(".")[0] not in ("__main__", "__mp_main__", _OUR_PACKAGE)
    }


@functools.lru_cache(maxsize=1)
def _programs(loaded: int) -> list[types.ModuleType]:
    """The user's modules that import this package. Tasks lack it, so these are copied, as a script is."""

    def is_ours(value: object) -> bool:
        is_named = isinstance(value, type | types.FunctionType | types.ModuleType)
        name = (
            (vars(value).get("__name__") if isinstance(value, types.ModuleType) else value.__module__)
            if is_named
            else ""
        )
        return str(name).partition(".")[0] == _OUR_PACKAGE

    return [module for module in _own_modules(loaded).values() if any(map(is_ours, list(vars(module).values())))]


@contextlib.contextmanager
def _programs_by_value() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for module in _programs(len(sys.modules)):
            is_loaded = sys.modules.get(module.__name__) is module
            if is_loaded and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _own_sources() -> bytes:
    """A pickle that makes the user's modules importable, for a job whose code folder lacks them."""
    files = {name: str(module.__file__) for name, module in _own_modules(len(sys.modules)).items()}
    times = tuple(os.stat(file).st_mtime_ns if os.path.exists(file) else 0 for file in files.values())
    return _pickled_sources(tuple(files.items()), times)


@functools.lru_cache(maxsize=1)
def _pickled_sources(modules: tuple[tuple[str, str], ...], times: tuple[int, ...]) -> bytes:
    sources = dict[str, bytes]()
    for name, file in ((name, Path(file)) for name, file in modules if os.path.exists(file)):
        path = name.replace(".", "/")
        if file.name != "__init__.py":
            sources[f"{path}.py"] = file.read_bytes()
        elif f"{path}/__init__.py" not in sources:
            # A function may import more of its package only when it runs.
            sources |= {
                f"{path}/{each.relative_to(file.parent)}": each.read_bytes() for each in file.parent.rglob("*.py")
            }
    # A package with compiled parts must be installed for the task.
    compiled = {name for name, file in modules if file.endswith("__init__.py") and any(Path(file).parent.rglob("*.so"))}
    data = pickle.dumps({path: text for path, text in sources.items() if path.partition("/")[0] not in compiled})
    # This is written by hand, since a pickler would number its objects, and the call's own numbers start at 0.
    names = f"{loading.CLIENTS_NAME}\n{loading.add_modules.__name__}\n".encode()
    argument = pickle.BINBYTES + struct.pack("<I", len(data)) + data
    return pickle.GLOBAL + names + argument + pickle.TUPLE1 + pickle.REDUCE + pickle.STOP

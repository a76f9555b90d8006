"""Loads calls and results so that functions behave as they do in a process pool.

A project's modules are imported by name. The functions of a script or a notebook are copies, which cloudpickle would
give fresh globals at each call. Here those of one module share their globals, and keep what they store in them.
"""

import contextlib
import functools
import hashlib
import importlib.util
import io
import os
import pickle
import sys
import types
import weakref
from typing import Any, Callable, Dict, Tuple

# The client's pickles know this module by its name in the client.
CLIENTS_NAME = "submarine_py.common.runner.loading"
_MODULES_FOLDER = "__submarine_modules"
_CODE = (types.FunctionType, types.ModuleType, type)
_namespaces: Dict[str, Dict[str, Any]] = {}
# A hash of each copied global as the client last sent it, by its module and name.
_sent: Dict[Tuple[str, str], bytes] = {}
_cached: Dict[object, Any] = {}
_sources: Dict[str, bytes] = {}


def add_modules(pickled_sources: bytes) -> None:
    """Makes the files importable, after the code folder and before all installed packages."""
    changed = {path: text for path, text in pickle.loads(pickled_sources).items() if _sources.get(path) != text}
    if not changed:
        return
    # The ranks of a task share its folder.
    folder = os.path.join(os.environ["WORK_DIR"], _MODULES_FOLDER, str(os.getpid()))
    for path, text in changed.items():
        os.makedirs(os.path.dirname(f"{folder}/{path}"), exist_ok=True)
        with open(f"{folder}/{path}", "wb") as file:
            file.write(text)
        # Bytecode is checked only by its source's size and its time in seconds.
        with contextlib.suppress(OSError):
            os.unlink(importlib.util.cache_from_source(f"{folder}/{path}"))
    if not changed.keys().isdisjoint(_sources):
        for name, module in list(sys.modules.items()):
            if str(getattr(module, "__file__", "")).startswith(folder):
                del sys.modules[name]
    _sources.update(changed)
    if folder not in sys.path:
        sys.path.insert(
            next((n for n, path in enumerate(sys.path) if path.endswith("-packages")), len(sys.path)), folder
        )
    importlib.invalidate_caches()


def with_cache(function: Any, maxsize: Any, typed: bool) -> Any:
    """Stands for `functools.lru_cache` on a copied function, and keeps the cache from one call to the next."""
    fresh = functools.lru_cache(maxsize, typed)(function)
    return fresh if function.__closure__ else _cached.setdefault((function.__module__, function.__code__), fresh)


def warning_category(module: str, name: str) -> Any:
    """Scikit-learn sends all the client's warning filters, which may name libraries that the task does not have."""
    try:
        return functools.reduce(getattr, name.split("."), importlib.import_module(module))
    except (ImportError, AttributeError):
        return type(name, (Warning,), {})


class _CallUnpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._globals: Dict[Tuple[str, str], Any] = {}

    def find_class(self, module: str, name: str) -> Any:
        found = globals()[name] if module == CLIENTS_NAME else super().find_class(module, name)
        own: Dict[str, Any] = {"_make_function": self._make_function, "_function_setstate": self._set_state}
        return functools.partial(own[name], found) if module.startswith("cloudpickle") and name in own else found

    def update_globals(self) -> None:
        """Takes the client's code, and those of its values that it has changed since the last call."""
        for (module, name), value in self._globals.items():
            mark = b"" if isinstance(value, _CODE) or hasattr(value, "cache_info") else _hash_of(value)
            if not mark or _sent.get((module, name)) != mark:
                _sent[module, name], _namespaces[module][name] = mark, value

    def _make_function(self, make: Callable[..., Any], code: Any, base: Dict[str, Any], *others: Any) -> Any:
        module = base.get("__name__")
        if module:
            is_main = module == "__main__"
            base = _namespaces.setdefault(module, vars(sys.modules[module]) if is_main else base)
        return make(code, base, *others)

    def _set_state(self, set_state: Callable[..., Any], function: Any, state: Any) -> None:
        module, sent = function.__globals__.get("__name__"), state[1]["__globals__"]
        if module:
            self._globals.update(((module, name), value) for name, value in sent.items())
            # The rest of the pickle may need those that are new.
            sent = {name: value for name, value in sent.items() if name not in function.__globals__}
        set_state(function, (state[0], {**state[1], "__globals__": sent}))


class _Hasher(pickle.Pickler):
    def persistent_id(self, value: Any) -> Any:
        """Stands in for code, whose globals would lead to all that the worker has stored."""
        if isinstance(value, types.FunctionType):
            return hash(value.__code__), value.__defaults__, [cell.cell_contents for cell in value.__closure__ or ()]
        return str(id(value)) if isinstance(value, _CODE) else None


def _hash_of(value: object) -> bytes:
    """Returns no bytes for a value that cannot be compared."""
    digest = hashlib.sha256()
    try:
        _Hasher(types.SimpleNamespace(write=digest.update), pickle.HIGHEST_PROTOCOL).dump(value)
    except Exception:
        return b""
    return digest.digest()


def load_call(data: bytes) -> Any:
    """A call is a row of pickles that share their objects. The last is the function, its arguments and its options."""
    file = io.BytesIO(data)
    unpickler = _CallUnpickler(file)
    call = unpickler.load()
    while file.tell() < len(data):
        call = unpickler.load()
    unpickler.update_globals()
    return call


class _ResultUnpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO) -> None:
        import cloudpickle

        super().__init__(file)
        self._known = weakref.WeakSet(cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_CLASS)

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if module.startswith("cloudpickle") and name == "_class_setstate":
            return lambda kind, state: kind if kind in self._known else found(kind, state)
        return found


def load_result(data: bytes) -> Any:
    """Loads a pickle, and leaves this process's classes as they are. Cloudpickle would put the copy's methods in."""
    return _ResultUnpickler(io.BytesIO(data)).load()

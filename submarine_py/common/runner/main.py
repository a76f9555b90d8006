"""The runner's process.

`VERSION call FILE` runs one call, and rank 0 saves its value. `VERSION serve [FILE]` runs an executor's initializer
and answers its calls. `VERSION map FILE` calls one function for each batch of files.
"""

import os
import pickle
import socket
import sys
import traceback
import types
from typing import Any, Callable, Tuple

from . import EXCEPTION, EXCEPTION_PARTS, FAULT, LENGTH, MOST_BYTES, RESULT_FILE, SOCKET_VARIABLE, VALUE
from .loading import load_call, load_result

_CALL_VARIABLE = "SUBMARINE_CALL"
# Python would otherwise free the module that started this one.
_FIRST_MAIN = sys.modules["__main__"]


class Fault(Exception):
    """The call or its result could not be pickled or loaded, or is too large."""


def main(version: str, mode: str, call_file: str = "") -> None:
    # Lightning starts further ranks by running this program again, with no arguments, and by its path only if the
    # module has no spec. With no file either, multiprocessing's children do not try to import it.
    if mode == "call":
        os.environ[_CALL_VARIABLE] = f"{version} {call_file}"
    sys.modules["__main__"] = types.ModuleType("__main__")
    own = "{}.{}".format(*sys.version_info)
    if own != version:
        sys.exit(
            f"The function is for Python {version}, and {sys.executable} is Python {own}. "
            f"Give the job a python_env or an image with Python {version}."
        )
    # As `python -c` does, put the working directory on the path, so that the job's modules can be imported.
    sys.path.insert(1, os.getcwd())
    del sys.argv[1:]
    try:
        if mode == "call":
            _save(_call(call_file))
        elif mode == "map":
            _serve(_mapper(call_file))
        else:
            if call_file:
                _call(call_file)
            _serve(lambda call: pickle.dumps(_answer(call)))
    except Fault as fault:
        sys.exit(str(fault))


def _call(call_file: str) -> object:
    with open(call_file, "rb") as file:
        function, arguments, options = _load(file.read())
    return function(*arguments, **options)


def _save(value: object) -> None:
    if os.environ.get("SUBMARINE_RANK") == "0" and os.environ.get("LOCAL_RANK", "0") == "0":
        data = _dump(value)
        with open(os.path.join(os.environ["SUBMARINE_OUTPUT_DIR"], RESULT_FILE), "wb") as result:
            result.write(data)


def _mapper(call_file: str) -> Callable[[bytes], bytes]:
    """Loads a map's function. The reply to a batch is empty, or the kind of exception that it raised."""
    import json
    from pathlib import Path

    with open(call_file, "rb") as file:
        function, arguments, options = _load(file.read())
    if isinstance(function, type):
        function, arguments, options = function(*arguments, **options), (), {}

    def answer(request: bytes) -> bytes:
        paths, variables = json.loads(request.decode())
        os.environ.update(variables)
        files = Path(paths) if isinstance(paths, str) else list(map(Path, paths))
        try:
            function(files, Path(os.environ["SUBMARINE_OUTPUT_DIR"]), *arguments, **options)
        except Exception as error:
            traceback.print_exc()
            return type(error).__name__.encode()
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
        return b""

    return answer


def _serve(answer: Callable[[bytes], bytes]) -> None:
    connection, pid = socket.socket(fileno=int(os.environ.pop(SOCKET_VARIABLE))), os.getpid()
    connection.set_inheritable(False)
    stream, reply = connection.makefile("rb"), b""
    while True:
        connection.sendall(LENGTH.pack(len(reply)) + reply)
        header = stream.read(LENGTH.size)
        if not header:
            return
        reply = answer(stream.read(*LENGTH.unpack(header)))
        if os.getpid() != pid:
            os._exit(0)  # The function forked, and this is the child.


def _answer(call: bytes) -> Tuple[int, str, bytes]:
    try:
        function, arguments, options = _load(call)
        return VALUE, "", _dump(function(*arguments, **options))
    except Fault as fault:
        return FAULT, str(fault), b""
    except BaseException as error:
        text = "".join(traceback.format_exception(type(error), error, error.__traceback__))[-65536:]
        kind, data = _dump_exception(error)
        return kind, text if data else f"The function raised an exception that cannot be pickled:\n{text}", data


def _dump_exception(error: BaseException) -> Tuple[int, bytes]:
    """Pickles an exception, in parts if need be: pickle calls the class with `args`, which many classes do not take."""
    try:
        data = _dump(error)
        if str(load_result(data)) == str(error):
            return EXCEPTION, data
    except Exception:
        pass
    try:
        return EXCEPTION_PARTS, _dump((type(error), error.args, vars(error)))
    except Fault:
        return FAULT, b""


def _load(data: bytes) -> Any:
    try:
        return load_call(data)
    except Exception as error:
        raise Fault(
            f"The function or its arguments cannot be loaded in the task: {error!r}. "
            "Give the job what they and their modules import, with code, packages, python_env or an image."
        ) from error


def _dump(value: object) -> bytes:
    import cloudpickle

    try:
        data: bytes = cloudpickle.dumps(value)
    except Exception as error:
        raise Fault(f"The function's result cannot be pickled: {error!r}. Return plain data.") from error
    if len(data) > MOST_BYTES:
        raise Fault(
            f"The function's result takes {len(data) / 2**20:.1f} MiB, and the most is {MOST_BYTES >> 20}. "
            "Write it to $SUBMARINE_OUTPUT_DIR or to HDFS, and return its name."
        )
    return data


def start() -> None:
    if sys.argv[1:]:
        main(*sys.argv[1:])
    elif _CALL_VARIABLE in os.environ:
        python_version, _, path = os.environ[_CALL_VARIABLE].partition(" ")
        main(python_version, "call", path)
    else:
        sys.exit("A call of an executor cannot start itself again, as Lightning does. Use Job.from_function.")

"""Gets the stacks of a task's Pythons, through the hook that each has loaded. No other process is ever signalled."""

import asyncio
import contextlib
import glob
import os
import pkgutil
import re
from typing import BinaryIO, Dict, List, Optional, Tuple

from ..common.protocol.formats import ENV_FOLDER, SITE_FOLDER
from ..common.protocol.stacks import ProcessStack
from ..common.system import process_tree
from ..common.system.processes import Programs, catches, variables_of
from ..common.system.text import from_native
from ..common.system.waiting import wait_until
from . import stack_hook

# A Python runs only the first `sitecustomize` on its path, so ours runs the next one too.
_SITECUSTOMIZE = f"""import os, sys
try:
    import {stack_hook.MODULE}
except Exception:
    pass
def run_next(path, ours, here):
    sys.path[:] = [each for each in path if os.path.abspath(each) != here]
    try:
        import sitecustomize
    except ImportError as error:
        if "sitecustomize" not in str(error):
            raise
    finally:
        sys.path[:] = path
        sys.modules.setdefault("sitecustomize", ours)
run_next(list(sys.path), sys.modules.pop("sitecustomize"), os.path.dirname(os.path.abspath(__file__)))
"""
_SAFE_SECONDS, _FORCED_SECONDS = 0.1, 1
_MOST_PROCESSES, _MOST_THREADS, _MOST_BYTES = 256, 20, 1024 * 1024
_RANK_VARIABLES = (b"OMPI_COMM_WORLD_RANK", b"PMI_RANK", b"RANK")
_THREAD = re.compile(r"^(Current thread|Thread|Stack) .*\n((?:  .*\n)*)", re.MULTILINE)
_FRAME = re.compile(r'  File "(.*)", line (\S+) in (.*)')
_LIBRARY = re.compile(r".*/(?:(?:site|dist)-packages|lib/python[\d.t]+)/|.*/__submarine_runner/|(?=<frozen )")
_NO_HOOK = "It gives no stack: it runs with -I, -E or -S, or its PYTHONPATH was replaced."
_ONLY_MAIN = "It is blocked in C code while other threads run, so those are left out."


def install(env: Dict[str, str]) -> Dict[str, str]:
    """Writes the hook, and returns the variables that have each Python load it."""
    os.makedirs(SITE_FOLDER, exist_ok=True)
    source = pkgutil.get_data(__name__.rpartition(".")[0], "stack_hook.py") or b""
    files = {
        f"{SITE_FOLDER}/{stack_hook.MODULE}.py": source,
        f"{SITE_FOLDER}/sitecustomize.py": _SITECUSTOMIZE.encode(),
    }
    folder = os.path.abspath(SITE_FOLDER)
    # An environment that was joined from layers is the task's own. There the hook outlasts `PYTHONPATH=src python`.
    for packages in glob.glob(f"{ENV_FOLDER}/lib/python3*/site-packages"):
        if os.path.realpath(packages) == os.path.join(os.path.realpath("."), packages):
            line = f"import sys; sys.path.append({folder!a}); __import__({stack_hook.MODULE!a}); sys.path.pop()\n"
            files[f"{packages}/{stack_hook.MODULE}.pth"] = line.encode()
    for path, content in files.items():
        with open(path, "wb") as file:
            file.write(content)
    return {"PYTHONPATH": ":".join(filter(None, [env.get("PYTHONPATH"), from_native(folder)]))}


async def collect(task: str, role_kind: str, working_dir: str) -> List[ProcessStack]:
    """`role_kind` keeps the stacks of tasks that do other work, such as parameter servers, from being compared."""
    processes, launchers = process_tree.descendants(), Programs(os.getpid()).launchers
    depths, pythons = {os.getpid(): -1}, []
    for process in processes:
        is_python = process.state != "Z" and _is_python(process.pid)
        depths[process.pid] = depths[process.parent] + (is_python and process.pid not in launchers)
        if is_python:
            pythons.append((process.pid, -1 if process.pid in launchers else depths[process.pid]))
    pythons, stacks = pythons[:_MOST_PROCESSES], []
    roots = tuple(f"{path(folder)}/" for folder in (working_dir, ".") for path in (os.path.abspath, os.path.realpath))
    for (pid, depth), (text, remark) in zip(pythons, await asyncio.gather(*(_dump(pid) for pid, _ in pythons))):
        main, *others = _parse(text, roots)
        frames, place = [frame for frame, _ in main], next((frame for frame, is_own in main[::-1] if is_own), "")
        threads = [list(each) for each in dict.fromkeys(tuple(frame for frame, _ in other) for other in others) if each]
        kind = f"{role_kind} {depth} {frames[0].rpartition(':')[0] if frames else ''}"
        name = _name(task, pid, depth)
        stacks.append(ProcessStack(task, name, pid, kind, depth, frames, place, threads[:_MOST_THREADS], remark))
    return stacks


def _is_python(pid: int) -> bool:
    with contextlib.suppress(OSError):
        return os.path.basename(os.readlink(f"/proc/{pid}/exe")).startswith(("python", "platform-python"))
    return False


def _name(task: str, pid: int, depth: int) -> str:
    variables = variables_of(pid)
    rank = next((variables[name].decode() for name in _RANK_VARIABLES if variables.get(name, b"").isdigit()), None)
    if depth < 0:
        return f"{task} launcher"
    return task + (f" rank {rank}" if rank else "") + (" child" if depth else "")


async def _dump(pid: int) -> Tuple[str, str]:
    """Returns what the process wrote, and a remark about it."""
    file = _open_stack_file(pid)
    if not file:
        return "", _NO_HOOK
    with file:

        def written() -> bytes:
            return os.pread(file.fileno(), _MOST_BYTES, 0)

        _send(pid, stack_hook.SAFE_SIGNAL)
        if await wait_until(lambda: written().endswith(stack_hook.END_MARK), _SAFE_SECONDS):
            return written().decode("ascii", "replace"), ""
        # To read the frames of a thread that is running could crash the process.
        is_still = not any(_is_running(pid, thread) for thread in _list(f"/proc/{pid}/task") if thread != str(pid))
        _send(pid, stack_hook.ALL_THREADS_SIGNAL if is_still else stack_hook.MAIN_THREAD_SIGNAL)
        text = b""
        await wait_until(lambda: bool(written()), _FORCED_SECONDS)
        while text != written():
            text = written()
            await asyncio.sleep(0.01)
    if not text:
        return "", "It did not answer: it is stopped, waits for a disk, or is exiting."
    return text.decode("ascii", "replace"), "" if is_still else _ONLY_MAIN


def _open_stack_file(pid: int) -> Optional[BinaryIO]:
    """Opens and empties the deleted file that the process writes its stacks to. Only the hook makes one."""
    for descriptor in sorted(_list(f"/proc/{pid}/fd"), key=int):
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/{pid}/fd/{descriptor}").endswith(f"/{stack_hook.FILE_PREFIX}{pid} (deleted)"):
                return open(f"/proc/{pid}/fd/{descriptor}", "w+b", opener=_open_if_deleted)
    return None


def _open_if_deleted(path: str, flags: int) -> int:
    """The process may have reused the descriptor just now, and a file of the user's must never be emptied."""
    descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    if stack_hook.FILE_PREFIX not in os.readlink(f"/proc/self/fd/{descriptor}"):
        os.close(descriptor)
        raise FileNotFoundError(path)
    os.ftruncate(descriptor, 0)
    return descriptor


def _send(pid: int, number: int) -> None:
    if catches(pid, number):
        with contextlib.suppress(OSError):
            os.kill(pid, number)


def _list(folder: str) -> List[str]:
    with contextlib.suppress(OSError):
        return os.listdir(folder)
    return []


def _is_running(pid: int, thread: str) -> bool:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/task/{thread}/stat", "rb") as file:
        return file.read().rpartition(b") ")[2].startswith(b"R")
    return False


def _parse(text: str, roots: Tuple[str, ...]) -> List[List[Tuple[str, bool]]]:
    """Returns each thread's frames, each with whether it is the user's own. The main thread is first."""
    threads: List[List[Tuple[str, bool]]] = []
    for _, lines in _THREAD.findall(text):
        frames = [_frame(path, line, name, roots) for path, line, name in _FRAME.findall(lines)[::-1]]
        ours = next((n for n, (frame, _) in enumerate(frames) if f"{stack_hook.MODULE}.py:" in frame), len(frames))
        # faulthandler lists the threads from the newest, so the last is the main one, even if another got the signal.
        threads.insert(0, frames[:ours])
    return threads or [[]]


def _frame(path: str, line: str, function: str, roots: Tuple[str, ...]) -> Tuple[str, bool]:
    # faulthandler writes every character outside ASCII as an escape.
    with contextlib.suppress(UnicodeError):
        path, function = (text.encode().decode("unicode_escape") for text in (path, function))
    library = _LIBRARY.match(path)
    prefix = library.group() if library else next((root for root in roots if path.startswith(root)), "")
    return f"{path[len(prefix) :]}:{line} in {function}", not library

"""What a task's command finds in place of `torchrun`, `accelerate` and `deepspeed`.

It calls the real launcher with flags that join the job's tasks, and without those that name one machine.
"""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from typing import Dict, List, NamedTuple, Optional, Sequence, Tuple

_NOT_FOUND = 127
_VISIBLE = "CUDA_VISIBLE_DEVICES"
_MOST_GPUS = 64
_SWITCHES = ("standalone",)
_BEFORE_A_MODULE = ("m", "module", "no_python")
_ACCELERATE_MODES = {"cpu", "multi_gpu", "tpu", "use_deepspeed", "use_fsdp", "use_megatron_lm"}


class Place(NamedTuple):
    """The task's place in its job."""

    rank: int
    tasks: int
    ip: str
    port: int
    slots: int
    has_gpus: bool


def _name_of(word: str) -> str:
    return word.lstrip("-").partition("=")[0].replace("-", "_") if word.startswith("-") else ""


def _launchers_part(words: Sequence[str]) -> int:
    """How many of the words are the launcher's own. The rest are the script and its arguments."""
    follows_module_flag = False
    for index, word in enumerate(words):
        if not word.startswith("-") and (follows_module_flag or word.endswith((".py", ".sh"))):
            return index
        follows_module_flag = _name_of(word) in _BEFORE_A_MODULE
    return len(words)


def _take(words: Sequence[str], *names: str) -> Tuple[Dict[str, str], List[str]]:
    """Returns the values of these flags of the launcher's, and the words without them."""
    end, taken, rest = _launchers_part(words), {}, []
    own = iter(words[:end])
    for word in own:
        name = _name_of(word)
        if name in names:
            taken[name] = word.partition("=")[2] if "=" in word or name in _SWITCHES else next(own, "")
        else:
            rest.append(word)
    return taken, rest + list(words[end:])


def _flags(**values: object) -> List[str]:
    return [f"--{name}={value}" for name, value in values.items()]


def torchrun(words: List[str], place: Place, has_joined: bool) -> Optional[List[str]]:
    """Returns torchrun's words, or None if the user's are to stand. Our variables tell it the rest."""
    names = "standalone", "nnodes", "node_rank", "master_addr", "master_port", "rdzv_backend", "rdzv_endpoint"
    taken, rest = _take(words, *names)
    is_for_one = "standalone" in taken or taken.get("nnodes") in ("1", "1:1")
    # A script that has run on all tasks before knows of them, and means what it says.
    return None if place.tasks == 1 or (has_joined if is_for_one else "nnodes" in taken) else rest


def accelerate(words: List[str], place: Place) -> Optional[List[str]]:
    names = "num_machines", "machine_rank", "main_process_ip", "main_process_port", "num_processes"
    taken, rest = _take(words[1:], *names)
    if words[:1] != ["launch"] or ("machine_rank" in taken and taken.get("num_machines") != "1"):
        return None
    if place.tasks == 1:
        return ["launch", *_flags(main_process_port=place.port), *words[1:]]
    own = _flags(num_machines=place.tasks, machine_rank=place.rank, main_process_ip=place.ip)
    own += _flags(main_process_port=place.port, num_processes=place.tasks * (place.slots if place.has_gpus else 1))
    given, mode = set(map(_name_of, rest[: _launchers_part(rest)])), _configured_mode(rest)
    # A flag would override the mode in the user's file, such as FSDP.
    if given.isdisjoint(_ACCELERATE_MODES) and mode in ("NO", "MULTI_GPU", "MULTI_CPU"):
        own.append("--multi_gpu" if place.has_gpus else "--cpu")
    if "use_deepspeed" in given or mode == "DEEPSPEED":
        own += _flags(deepspeed_multinode_launcher="standard")  # Its default needs ssh.
    return ["launch", *own, *rest]


def _configured_mode(words: List[str]) -> str:
    cache = os.path.join(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "huggingface")
    default = os.path.expanduser(os.path.join(os.environ.get("HF_HOME", cache), "accelerate/default_config.yaml"))
    with contextlib.suppress(OSError), open(_take(words, "config_file")[0].get("config_file", default), "rb") as file:
        found = re.search(rb"""distributed_type["']?\s*:\s*["']?(\w+)""", file.read())
        return found.group(1).decode().upper() if found else "NO"
    return "NO"


def deepspeed(words: List[str], place: Place, devices: List[str], hostfile: str) -> Optional[List[str]]:
    """`devices` are the numbers of the task's own GPUs, if it sees others too. deepspeed would take the first ones."""
    if _take(words, "hostfile", "H")[0]:
        return None
    if place.tasks == 1 and not devices:
        return [*_flags(master_port=place.port), *words]
    names = "num_nodes", "num_gpus", "num_accelerators", "include", "i", "master_addr", "master_port", "node_rank"
    taken, rest = _take(words, *names)
    listed, count = taken.get("include") or taken.get("i") or "", taken.get("num_gpus") or taken.get("num_accelerators")
    slots = listed.count(",") + 1 if ":" in listed else int(count) if count and count.isdigit() else place.slots
    numbers = [str(number) for number in range(slots)]
    own = ",".join(devices[:slots] or numbers)
    if place.tasks == 1:
        return [*_flags(master_port=place.port, include=f"localhost:{own}"), *rest]
    hosts = (f"task-{rank}:{own if rank == place.rank else ','.join(numbers)}" for rank in range(place.tasks))
    where = _flags(node_rank=place.rank, master_addr=place.ip, master_port=place.port)
    return ["--no_ssh", *_flags(hostfile=hostfile, include="@".join(hosts)), *where, *rest]


def write_files(folder: str, place: Place) -> None:
    with open(f"{folder}/place", "w") as file:
        json.dump(place, file)
    with open(f"{folder}/hosts", "w") as file:
        file.writelines(f"task-{rank} slots={max(_MOST_GPUS, place.slots)}\n" for rank in range(place.tasks))
    with contextlib.suppress(FileNotFoundError):
        os.unlink(f"{folder}/joined")


def _own_devices() -> List[str]:
    visible = os.environ.get(_VISIBLE, "")
    if "GPU-" in visible:
        os.environ["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"  # CUDA then numbers them as nvidia-smi does.
        query = ["nvidia-smi", "-i", visible, "--query-gpu=index", "--format=csv,noheader"]
        visible = subprocess.check_output(query, timeout=60).decode()
    return re.findall(r"\d+", visible)


def main(wrapper: str, words: List[str]) -> int:
    folder, name = os.path.split(wrapper)
    with open(f"{folder}/place") as file:
        place = Place(*json.load(file))
    if name == "torchrun":
        changed = torchrun(words, place, os.path.exists(f"{folder}/joined"))
        if changed in (None, words) and not _take(words, "standalone")[0]:
            open(f"{folder}/joined", "w").close()
    elif name == "accelerate":
        changed = accelerate(words, place)
    else:
        changed = deepspeed(words, place, _own_devices(), f"{folder}/hosts")
    os.environ["PATH"] = ":".join(each for each in os.environ["PATH"].split(":") if each != folder)
    # Python ignores these, and the launcher would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(name, [name, *(words if changed is None else changed)])
    except OSError as error:
        print(f"submarine: cannot run {name}: {error.strerror}", file=sys.stderr, flush=True)
    return _NOT_FOUND

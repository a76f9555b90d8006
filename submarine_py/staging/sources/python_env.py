"""Opens a Python environment for tasks: a conda or virtual environment, or an archive of one."""

import dataclasses
import fnmatch
import json
import os
import re
import stat
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from ...common.files import Content
from ...common.protocol import name_list
from ...common.relocation import MAX_SCRIPT_BYTES, with_shipped_python
from ...errors import InvalidInput
from ...job import is_url
from .. import archive
from ..cache import Item, fingerprint_of
from . import local
from .by_scheme import Sources

_ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar")
# A conda installation's base environment holds all the others, and the cache of their packages.
_NOT_ITS_OWN = ("envs", "pkgs", "conda-bld")
_BASE_PYTHON = re.compile(r"bin/(python|pypy)[^/]*")
# This goes into each cache entry's name, so that entries that were packed in another way are not used.
_PACKING = 2


def open_environment(text: str, sources: Sources) -> Item:
    prefix = Path(text).expanduser().absolute()
    if not is_url(text) and prefix.is_dir():
        if outside := set(_installed_from_outside(prefix)):
            raise InvalidInput(
                f"{prefix} imports {name_list(outside)} from elsewhere on this machine, as an editable install does. "
                "Install that without -e, or uninstall it and ship its folder with --localization."
            )
        return sources.limited(folder_item(prefix))
    item = sources.open(text)
    suffix = next((s for s in _ARCHIVE_SUFFIXES if text.partition("?")[0].endswith(s)), None)
    if not suffix or item.archive_suffix:
        raise InvalidInput(
            f"{item.source} is not a Python environment. Give the folder of a conda or virtual environment on this "
            "machine, or a .tar.gz of one (a .zip would lose its symlinks)."
        )
    return dataclasses.replace(item, archive_suffix=suffix)


def folder_item(prefix: Path, exclude: Sequence[str] = ()) -> Item:
    """Packs the environment's files as they are. The agent corrects the paths that are compiled in."""
    is_conda = (prefix / "conda-meta").is_dir()
    if not is_conda and not (prefix / "pyvenv.cfg").is_file():
        raise InvalidInput(
            f"{prefix} is not a Python environment: it has neither conda-meta nor pyvenv.cfg. "
            "Give the folder that `python -c 'import sys; print(sys.prefix)'` prints inside the environment."
        )
    patterns = [*exclude, *_NOT_ITS_OWN] if is_conda else exclude
    found = local.scan(str(prefix), lambda path: any(fnmatch.fnmatch(path, each) for each in patterns))
    members = local.members_of(str(prefix), found, is_expected_outside=_BASE_PYTHON.fullmatch)
    # Python takes compiled files only while their sources have the same time.
    members = [
        dataclasses.replace(each, modified=int(info.st_mtime)) for each, (_, info) in zip(members, found, strict=True)
    ]
    # Merely using an environment adds bytecode to it.
    sources = [(path, info) for path, info in found if "__pycache__" not in path and not stat.S_ISDIR(info.st_mode)]
    versions = [(path, info.st_size, info.st_mtime_ns, info.st_ino) for path, info in sources]
    return Item(
        source=str(prefix),
        size=sum(member.size for member in members),
        # Only an upload needs the scripts read.
        content=Content(lambda: archive.tar([_relocated(member, prefix) for member in members]).chunks()),
        archive_suffix=".tar",
        fingerprint=fingerprint_of([_PACKING, str(prefix), versions]),
        is_local=False,
    )


def _relocated(member: archive.Member, prefix: Path) -> archive.Member:
    """Takes the prefix out of a script or a .pth file. The client does it, since a container may not write there."""
    is_script, is_path_file = member.path.startswith("bin/"), member.path.endswith(".pth")
    if not member.read or member.size > MAX_SCRIPT_BYTES or not (is_script or is_path_file):
        return member
    data = b"".join(member.read())
    if is_script:
        data = with_shipped_python(data)
    elif Path(member.path).parent.name == "site-packages":
        way_up = os.fsencode(os.path.relpath(prefix, (prefix / member.path).parent))
        data = re.sub(rb"(?m)^%s(?=/|$)" % re.escape(os.fsencode(prefix)), lambda _: way_up, data)
    return dataclasses.replace(member, size=len(data), read=partial(list, [data]))


def _installed_from_outside(prefix: Path) -> Iterator[str]:
    for packages in prefix.glob("lib/*/site-packages"):
        editable = [
            path.parent.name.partition("-")[0] for path in packages.glob("*/direct_url.json") if _is_editable(path)
        ]
        hooks = (path.name for path in packages.glob("__editable___*_finder.py"))
        editable += [re.sub(r"^__editable___|(_\d\w*)?_finder\.py$", "", name) for name in hooks]
        yield from editable + [path.stem for path in packages.glob("*.egg-link")]
        for path in packages.glob("*.pth"):
            lines = map(str.strip, path.read_text(errors="replace").splitlines())
            folders = [packages / line for line in lines if line and not line.startswith(("#", "import ", "import\t"))]
            is_outside = any(not folder.resolve().is_relative_to(prefix.resolve()) for folder in folders)
            if is_outside and not any(name.lower() in path.name.lower() for name in editable):
                yield f"what {path.name} names"


def _is_editable(direct_url: Path) -> bool:
    try:
        return bool(json.loads(direct_url.read_bytes())["dir_info"]["editable"])
    except (ValueError, KeyError, TypeError):
        return False

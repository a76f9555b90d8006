"""Makes a shipped Python environment refer to where it is now, as conda does when it installs one."""

import ast
import contextlib
import fcntl
import glob
import json
import os
import re
from typing import Dict, Iterator, Match, Optional

_MARK = ".submarine-relocated"
MAX_SCRIPT_BYTES = 1024 * 1024
# Installers write the second form where the path has a space, or is too long for the kernel.
_SHEBANGS = (
    re.compile(rb"#! ?(?P<folder>/[^\n]*?)/(?P<python>(?:python|pypy)[\d.]*[a-z]?)(?P<options> -[^\n]*)?\r?\n"),
    re.compile(
        rb"""#!/bin/sh\n'''exec' ["']?(?P<folder>/[^\n]*?)/(?P<python>(?:python|pypy)[\d.]*[a-z]?)["']?"""
        rb"""(?P<options> -[^\n]*?)? "\$0" "\$@"(?:\n' '''| #''')\n"""
    ),
)
_SYSTEM_FOLDERS = (b"/bin", b"/usr/bin", b"/usr/local/bin")
# conda builds with a prefix this long, and fills what a shorter one leaves over in a binary file with zeros.
_LONGEST_PREFIX = 255


def with_shipped_python(script: bytes, python: Optional[bytes] = None) -> bytes:
    """Returns the script, changed so that the first Python on the PATH runs it.

    Without `python`, that keeps its name, and a script for the system's Python stays as it is.
    """
    shebang = next(filter(None, (pattern.match(script) for pattern in _SHEBANGS)), None)
    if not shebang or (not python and shebang.group("folder") in _SYSTEM_FOLDERS):
        return script
    python, options = python or shebang.group("python"), shebang.group("options")
    # The kernel would pass the name and the options to env as one word.
    start = (
        b"#!/bin/sh\n'''exec' %s%s \"$0\" \"$@\" #'''\n" % (python, options)
        if options
        else b"#!/usr/bin/env %s\n" % python
    )
    return start + script[shebang.end() :]


def relocate(prefix: str, conda_meta: str) -> None:
    """Relocates the environment once for all of a node's tasks. Each file is replaced whole, so a kill does no harm."""
    prefix = os.path.realpath(prefix)
    lock = os.open(prefix, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if os.path.exists(os.path.join(prefix, _MARK)):
            return
        old_prefixes = _old_prefixes(prefix, conda_meta)
        # The _sysconfigdata files come last, since the old prefix of the other files is read from them.
        for path in sorted(old_prefixes, key=lambda path: "_sysconfigdata" in path):
            if path.startswith("bin/"):
                _fix_shebang(os.path.join(prefix, path))
            _replace_prefix(os.path.join(prefix, path), os.fsencode(old_prefixes[path]), os.fsencode(prefix))
        for path in glob.glob(f"{glob.escape(prefix)}/bin/*"):
            _fix_shebang(path)
        _write(os.path.join(prefix, _MARK), b"")
    finally:
        os.close(lock)


def _old_prefixes(prefix: str, conda_meta: str) -> Dict[str, str]:
    """Returns the old prefix of each file that holds one."""
    installed, placeholders = installed_at(prefix), _conda_pack_placeholders(prefix)
    # Otherwise conda-unpack has been run, or conda installed it.
    if not installed or installed in placeholders.values():
        return placeholders
    return dict.fromkeys(placeholders or changed_at_install(conda_meta), installed)


def installed_at(prefix: str) -> Optional[str]:
    for path in glob.glob(f"{glob.escape(prefix)}/lib/python3*/_sysconfigdata*.py"):
        with open(path, encoding="utf-8", errors="surrogateescape") as settings:
            found = re.search(r"""^\s*['"]prefix['"]: ['"](/.+)['"],""", settings.read(), re.MULTILINE)
        if found and found.group(1) != prefix:
            return found.group(1)
    return None


def _conda_pack_placeholders(prefix: str) -> Dict[str, str]:
    with contextlib.suppress(FileNotFoundError), open(f"{prefix}/bin/conda-unpack", encoding="utf-8") as script:
        records = re.search(r"^_prefix_records = (\[.*?^\])", script.read(), re.MULTILINE | re.DOTALL)
        if records:
            return {path: placeholder for path, placeholder, _ in ast.literal_eval(records.group(1))}
    return {}


def changed_at_install(conda_meta: str) -> Iterator[str]:
    """Yields the files into which conda wrote the environment's path."""
    for path in glob.glob(f"{glob.escape(conda_meta)}/*.json"):
        with open(path, encoding="utf-8") as record:
            files = json.load(record).get("paths_data", {}).get("paths", [])
        for file in files:
            # micromamba records only the hashes.
            if file.get("prefix_placeholder") or file.get("sha256_in_prefix", file.get("sha256")) != file.get("sha256"):
                yield file["_path"]


def _fix_shebang(path: str) -> None:
    if _is_plain_file(path) and os.path.getsize(path) <= MAX_SCRIPT_BYTES:
        with open(path, "rb") as file:
            script = file.read()
        if with_shipped_python(script) != script:
            _write(path, with_shipped_python(script))


def _replace_prefix(path: str, old: bytes, new: bytes) -> None:
    if not _is_plain_file(path):
        return
    with open(path, "rb") as file:
        data = file.read()
    # This skips a prefix that only starts another folder's name, and one that was replaced already.
    spelling = re.compile(rb"%s|%s(?![\w.-])" % (re.escape(new), re.escape(old)))

    def in_c_string(found: Match[bytes]) -> bytes:
        text = spelling.sub(lambda _: new, found.group(1))
        fits = len(text) < len(found.group()) and len(new) <= _LONGEST_PREFIX
        return text.ljust(len(found.group()), b"\0") if fits else found.group()

    if b"\0" in data:
        moved = re.sub(rb"((?:%s|%s)[^\0]*)\0+" % (re.escape(new), re.escape(old)), in_c_string, data)
    else:
        moved = spelling.sub(lambda _: new, data)
    if moved != data:
        _write(path, moved)


def _is_plain_file(path: str) -> bool:
    return os.path.isfile(path) and not os.path.islink(path)


def _write(path: str, data: bytes) -> None:
    """Replaces a file by a rename, since the agent may be running from it. Its folder may be read-only."""
    folder, temporary = os.path.dirname(path), f"{path}{_MARK}"
    folder_mode = os.stat(folder).st_mode
    os.chmod(folder, folder_mode | 0o200)
    try:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)
        with open(temporary, "wb") as file:
            file.write(data)
        os.chmod(temporary, os.stat(path).st_mode if os.path.exists(path) else 0o444)
        os.replace(temporary, path)
    finally:
        os.chmod(folder, folder_mode)

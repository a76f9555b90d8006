"""Python environments for tasks: a conda or virtual environment, or an archive of one."""

import dataclasses
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...agent.files import Content, LocalFileSystem
from ...errors import InvalidInput, SubmarineError
from ...job import is_url
from ..item import Item, fingerprint_of
from .by_scheme import Sources

_ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar")


def open_environment(text: str, sources: Sources) -> Item:
    prefix = Path(text).expanduser().absolute()
    if not is_url(text) and prefix.is_dir():
        return sources.limited(_folder_item(prefix))
    item = sources.open(text)
    suffix = next((s for s in _ARCHIVE_SUFFIXES if text.partition("?")[0].endswith(s)), None)
    if not suffix or item.archive_suffix:
        raise InvalidInput(
            f"{item.source} is not a Python environment. Give the folder of a conda or virtual environment on this "
            "machine, or a .tar.gz made by conda-pack or venv-pack (a .zip would lose its symlinks)."
        )
    return dataclasses.replace(item, archive_suffix=suffix)


def pack(prefix: Path, output: Path, exclude: Sequence[str] = ()) -> None:
    if (prefix / "conda-meta").is_dir():
        from conda_pack import CondaPackException as PackError
        from conda_pack import pack as packer

        # pip replaces some of conda's own files in nearly every environment in use.
        options = {"ignore_missing_files": True}
    else:
        from venv_pack import VenvPackException as PackError
        from venv_pack import pack as packer

        options = {}
    try:
        packer(prefix=str(prefix), output=str(output), filters=[("exclude", path) for path in exclude], **options)
    except PackError as error:
        raise InvalidInput(f"Cannot pack the environment {prefix}: {error}") from None
    except OSError as error:
        raise SubmarineError(f"Cannot pack the environment {prefix} in {output.parent}: {error}") from None


def _folder_item(prefix: Path) -> Item:
    if not (prefix / "conda-meta").is_dir() and not (prefix / "pyvenv.cfg").is_file():
        raise InvalidInput(
            f"{prefix} is not a Python environment: it has neither conda-meta nor pyvenv.cfg. "
            "Give the folder that `python -c 'import sys; print(sys.prefix)'` prints inside the environment."
        )
    paths = sorted(os.path.join(folder, name) for folder, _, names in os.walk(prefix) for name in names)
    files = [(path, os.lstat(path)) for path in paths]
    # Merely using an environment adds bytecode to it.
    sources = [(path, info) for path, info in files if "__pycache__" not in path]

    def chunks() -> Iterator[bytes]:
        with tempfile.TemporaryDirectory(prefix="submarine-") as folder:
            archive = Path(folder, "env.tar")
            pack(prefix, archive)
            yield from LocalFileSystem().read(str(archive))

    return Item(
        source=str(prefix),
        size=sum(info.st_size for _, info in files),
        content=Content(chunks),
        archive_suffix=".tar",
        fingerprint=fingerprint_of([(path, info.st_size, info.st_mtime_ns, info.st_ino) for path, info in sources]),
        is_local=False,
    )

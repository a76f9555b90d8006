"""What `client.data` tells of files."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class FileInfo:
    """`path` can be given to any method of `client.data`. `modified` is in Unix seconds."""

    path: str
    is_folder: bool
    size: int
    modified: float
    owner: str
    group: str
    permissions: str
    """As `ls` shows them, such as drwxr-xr-x."""


@dataclass(frozen=True, kw_only=True)
class DiskUse:
    """`stored_size` counts every replica."""

    path: str
    size: int
    stored_size: int
    files: int


@dataclass(frozen=True, kw_only=True)
class Copied:
    """The result of a `put` or `get`. `skipped` counts the files that were there already, and the same."""

    targets: tuple[str, ...]
    files: int
    size: int
    skipped: int


@dataclass(frozen=True, kw_only=True)
class Removed:
    path: str
    trash_path: str | None
    """Where it is now. None if it is gone for good."""

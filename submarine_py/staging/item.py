"""Something that tasks need on their disks, as the cache sees it."""

from dataclasses import dataclass

from ..agent.filesystem import Content


@dataclass(frozen=True, kw_only=True)
class Item:
    source: str
    """For messages; masked."""
    size: int | None
    """Of its data, if known."""
    content: Content
    archive_suffix: str = ""
    """`.tar` or the like, if it is unpacked on the node. YARN goes by this."""
    executables: list[str] | None = None
    """Those of its files that are executable; a lone file is named "". None if that is not known."""
    fingerprint: str | None = None
    """Changes whenever the content may have, and is cheap to find. None if there is no such thing."""

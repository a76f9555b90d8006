"""A file or folder on a remote file system, as an item. It streams through the client, and never reaches its disk."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from ...common.files import Content, Entry
from ..archive import Member, tar
from ..item import Item, changed_meanwhile, exactly, fingerprint_of


def tree_item(
    source: str, identity: object, scan: Callable[[], list[tuple[str, Entry]]], read: Callable[[str], Iterable[bytes]]
) -> Item:
    """`scan` gives each entry with its relative path, which is "" for a source that is one file."""
    entries = scan()

    def whole(path: str, entry: Entry) -> Iterator[bytes]:
        return exactly(entry.size, read(path), source)

    def member(path: str, entry: Entry) -> Member:
        return Member(path) if entry.is_folder else Member(path, entry.size, read=partial(whole, path, entry))

    is_file = [path for path, _ in entries] == [""]
    if is_file:
        content = Content(partial(whole, *entries[0]), entries[0][1].size)
    else:
        content = tar([member(path, entry) for path, entry in entries])
    versions = _versions(entries)

    def verified() -> Iterator[bytes]:
        """The last piece waits for the check, so that a changed source never becomes a whole upload."""
        held = b""
        for chunk in content.chunks():
            if held:
                yield held
            held = chunk
        if _versions(scan()) != versions:
            raise changed_meanwhile(source)
        yield held

    return Item(
        source=source,
        size=sum(entry.size for _, entry in entries if not entry.is_folder),
        content=Content(verified, content.size),
        archive_suffix="" if is_file else ".tar",
        fingerprint=fingerprint_of([identity, versions], (entry.modified for _, entry in entries)),
        is_local=False,
    )


def _versions(entries: list[tuple[str, Entry]]) -> list[tuple[object, ...]]:
    return [(path,) if entry.is_folder else (path, entry.size, entry.modified) for path, entry in entries]

"""Opens a source by its scheme, and holds it to the size limit."""

import dataclasses
import posixpath
import re
from collections.abc import Iterator
from urllib.parse import unquote

from ... import settings
from ...common.files import Content, Entry
from ...errors import InvalidInput
from ...job import is_url, mask_text
from ...store import HADOOP_SCHEMES, Locations, Store, split_url
from ...store.cloud import CLOUD_SCHEMES, Bucket
from ..cache import Item
from .local import open_local
from .remote import open_web, tree_item

_MIB = 1024 * 1024
_ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar")
# YARN pastes a file's path into bash, so one with any other character goes through the cache.
_PLAIN_PATH = re.compile(r"[A-Za-z0-9_/.,=+@-]+")


class Sources:
    def __init__(self, site_settings: settings.Settings, locations: Locations, store: Store) -> None:
        self._settings = site_settings
        self._locations = locations
        self._store = store

    def open(self, text: str, key: settings.Key[float] = settings.SIZE_LIMIT) -> Item:
        return self.limited(self._open(text), key)

    def open_environment(self, text: str) -> Item:
        """Opens an archive of a conda or virtual environment."""
        item = self.open(text, settings.ENVIRONMENT_SIZE_LIMIT)
        suffix = next((each for each in _ARCHIVE_SUFFIXES if text.partition("?")[0].endswith(each)), None)
        if not suffix or item.archive_suffix:
            raise InvalidInput(
                f"{item.source} is not a Python environment. Give the folder of a conda or virtual environment on this "
                "machine, or a .tar.gz of one (a .zip would lose its symlinks)."
            )
        return dataclasses.replace(item, archive_suffix=suffix)

    def limited(self, item: Item, key: settings.Key[float] = settings.SIZE_LIMIT) -> Item:
        limit = self._settings.get(key)

        def check(size: int, amount: str) -> None:
            if size > limit * _MIB:
                raise InvalidInput(
                    f"{item.source} holds {amount}, and the limit for one item is {limit:g} MiB. "
                    f"Let the job read it from HDFS, or raise {key.name}."
                )

        def counted() -> Iterator[bytes]:
            size = 0
            for chunk in item.content.chunks():
                size += len(chunk)
                check(size, "more data than is allowed")
                yield chunk

        if item.size is None:
            return dataclasses.replace(item, content=Content(counted))
        check(item.size, f"{item.size / _MIB:,.1f} MiB ({item.size} bytes)")
        return item

    def _open(self, text: str) -> Item:
        if not is_url(text):
            return open_local(text)
        scheme, _, path = split_url(text)
        source = mask_text(text)
        if scheme == "file":
            return open_local(unquote(path))
        if scheme in HADOOP_SCHEMES:
            return self._open_hadoop(text)
        if scheme in ("http", "https"):
            return open_web(text, source, self._settings.get(settings.HTTP_TIMEOUT))
        if scheme in CLOUD_SCHEMES:
            return self._open_cloud(text, source, path)
        known = ", ".join(("file", *HADOOP_SCHEMES, "http", "https", *CLOUD_SCHEMES))
        raise InvalidInput(f"Cannot localize {source}: copy it to HDFS first. The schemes that work are {known}.")

    def _open_cloud(self, url: str, source: str, root: str) -> Item:
        bucket = Bucket(url, self._settings.configuration)

        def scan() -> list[tuple[str, Entry]]:
            if not (top := bucket.stat(root)):
                raise InvalidInput(f"Cannot localize {source}: it does not exist.")
            entries = bucket.walk(root) if top.is_folder else [("", top)]
            if any(".." in path.split("/") for path, _ in entries):
                raise InvalidInput(f"Cannot localize {source}: it holds an object with '..' in its name.")
            return entries

        return tree_item(source, url, scan, lambda path: bucket.read(f"{root.rstrip('/')}/{path}"))

    def _open_hadoop(self, text: str) -> Item:
        location = self._locations.on_hadoop(text)
        files, root = location.files, location.path
        if not location.description:
            return open_local(root)

        def scan() -> list[tuple[str, Entry]]:
            try:
                top = files.stat(root)
                if not top:
                    raise InvalidInput(f"Cannot localize {text}: {location.uri_prefix}{root} does not exist.")
                return list(files.walk(root)) if top.is_folder else [("", top)]
            except PermissionError as error:
                raise InvalidInput(f"Cannot localize {text}: {error.strerror}") from None

        item = tree_item(text, location.place, scan, lambda path: files.read(posixpath.join(root, path).rstrip("/")))
        on_store = location.description == self._store.description
        yarn_can_read = on_store and self._locations.site.on_default_fs(location.uri_prefix, root)
        usable = yarn_can_read and not item.archive_suffix and _PLAIN_PATH.fullmatch(root)
        return dataclasses.replace(item, in_place=root) if usable else item

"""Files and folders in S3, Google Cloud Storage and Azure, with the user's usual cloud login."""

import contextlib
from collections.abc import Iterator
from typing import Any

from pyarrow import ArrowException, fs

from ...agent.files import CHUNK_BYTES, Entry
from ...errors import InvalidInput, SubmarineError
from ...hadoop.configuration import Configuration
from ...store import split_url
from ..item import Item
from .remote_tree import tree_item

_REQUEST_BYTES = 8 * CHUNK_BYTES


def open_cloud(url: str, source: str, configuration: Configuration) -> Item:
    with _translate_errors(source):
        files, root = _file_system(url, configuration)

    def scan() -> list[tuple[str, Entry]]:
        with _translate_errors(source):
            top = files.get_file_info(root)
            if top.type == fs.FileType.NotFound:
                raise InvalidInput(f"Cannot localize {source}: it does not exist.")
            found = [top] if top.is_file else files.get_file_info(fs.FileSelector(root, recursive=True))
        entries = sorted((info.path[len(root) :].lstrip("/"), _entry(info)) for info in found)
        if any(".." in path.split("/") for path, _ in entries):
            raise InvalidInput(f"Cannot localize {source}: it holds an object with '..' in its name.")
        return entries

    def read(path: str) -> Iterator[bytes]:
        with (
            _translate_errors(source),
            files.open_input_stream(f"{root}/{path}".rstrip("/"), compression=None) as stream,
        ):
            yield from iter(lambda: stream.read(_REQUEST_BYTES), b"")

    return tree_item(source, url, scan, read)


def _file_system(url: str, configuration: Configuration) -> tuple[Any, str]:
    scheme, bucket, path = split_url(url)
    if not scheme.startswith("s3"):
        files, root = fs.FileSystem.from_uri(f"{scheme}://{bucket}")
        return files, (root.rstrip("/") + path).rstrip("/")

    def setting(name: str) -> str | None:
        return configuration.get(f"fs.s3a.bucket.{bucket}.{name}") or configuration.get(f"fs.s3a.{name}") or None

    # What the site leaves unset, the AWS variables and files decide.
    files = fs.S3FileSystem(
        endpoint_override=setting("endpoint"),
        region=setting("endpoint.region"),
        access_key=setting("access.key"),
        secret_key=setting("secret.key"),
        session_token=setting("session.token"),
        scheme="http" if setting("connection.ssl.enabled") == "false" else None,
        connect_timeout=10,
        request_timeout=60,
    )
    return files, (bucket + path).rstrip("/")


def _entry(info: Any) -> Entry:
    return Entry(info.base_name, not info.is_file, info.size or 0, (info.mtime_ns or 0) / 1e9)


@contextlib.contextmanager
def _translate_errors(source: str) -> Iterator[None]:
    try:
        yield
    except SubmarineError:
        raise
    except (OSError, ValueError, ArrowException) as error:
        raise SubmarineError(f"Cannot read {source}: {error}. Check the address and your cloud login.") from None

"""Reads S3, Google Cloud Storage and Azure, with the user's usual cloud login. pyarrow is imported only on use."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from ..common.files import CHUNK_BYTES, Entry
from ..errors import SubmarineError
from ..hadoop.configuration import Configuration
from ..job import mask_text
from .locations import split_url

CLOUD_SCHEMES = ("s3", "s3a", "s3n", "gs", "abfs", "abfss")
_REQUEST_BYTES = 8 * CHUNK_BYTES
# pyarrow would go on trying for 15 minutes.
_GCS_RETRY_SECONDS = 20
_AWS_PLACE_VARIABLES = ("AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3")


class BucketUnreadable(SubmarineError):
    """The bucket is out of reach, or the login is wrong."""


class Bucket:
    """One bucket, opened for reading. Paths are absolute within it."""

    def __init__(self, url: str, configuration: Configuration) -> None:
        from pyarrow import fs

        self._shown = mask_text(url)
        scheme, authority, _ = split_url(url)
        with self._explained():
            if scheme.startswith("s3"):
                self._files, self._root = _s3(fs, authority, configuration), authority
            else:
                options = _gcs_options(configuration) if scheme == "gs" else ""
                self._files, self._root = fs.FileSystem.from_uri(f"{scheme}://{authority}{options}")

    def stat(self, path: str) -> Entry | None:
        with self._explained():
            info = self._files.get_file_info(self._key(path))
        return None if info.type.name == "NotFound" else _entry(info)

    def walk(self, folder: str) -> list[tuple[str, Entry]]:
        """Returns everything below the folder, with relative paths, parents first."""
        from pyarrow.fs import FileSelector

        with self._explained():
            found = self._files.get_file_info(FileSelector(self._key(folder), allow_not_found=True, recursive=True))
        return sorted((info.path[len(self._key(folder)) :].lstrip("/"), _entry(info)) for info in found)

    def read(self, path: str, offset: int = 0) -> Iterator[bytes]:
        with self._explained(), self._files.open_input_file(self._key(path)) as file:
            file.seek(offset)
            yield from iter(lambda: file.read(_REQUEST_BYTES), b"")

    def _key(self, path: str) -> str:
        return (str(self._root).rstrip("/") + path).rstrip("/")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        from pyarrow import ArrowException

        try:
            yield
        except SubmarineError:
            raise
        except (OSError, ValueError, ArrowException) as error:
            raise BucketUnreadable(
                f"Cannot read {self._shown}: {error}. Check the address and your cloud login."
            ) from None


def _s3(fs: Any, bucket: str, configuration: Configuration) -> Any:
    def setting(name: str) -> str | None:
        return configuration.get(f"fs.s3a.bucket.{bucket}.{name}") or configuration.get(f"fs.s3a.{name}") or None

    region = setting("endpoint.region")
    if not region and not setting("endpoint") and not any(map(os.environ.get, _AWS_PLACE_VARIABLES)):
        # pyarrow would take the SDK's default region, and fail for a bucket in another.
        with contextlib.suppress(OSError):
            region = fs.resolve_s3_region(bucket)
    # The AWS variables and files decide whatever the site leaves unset.
    return fs.S3FileSystem(
        endpoint_override=setting("endpoint"),
        region=region,
        access_key=setting("access.key"),
        secret_key=setting("secret.key"),
        session_token=setting("session.token"),
        scheme="http" if setting("connection.ssl.enabled") == "false" else None,
        connect_timeout=10,
        request_timeout=60,
    )


def _gcs_options(configuration: Configuration) -> str:
    scheme, endpoint, _ = split_url(configuration.get("fs.gs.storage.root.url"))
    options = f"?retry_limit_seconds={_GCS_RETRY_SECONDS}"
    return f"{options}&scheme={scheme}&endpoint_override={endpoint}" if endpoint else options


def _entry(info: Any) -> Entry:
    return Entry(info.base_name, not info.is_file, info.size or 0, (info.mtime_ns or 0) / 1e9)

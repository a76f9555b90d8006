"""Hadoop's delegation tokens: the file that YARN gives each container, and the form that a URL takes."""

import base64
import io
import os
from typing import Dict, Iterable, List, NamedTuple, Tuple

from ..system.text import from_native
from .documents import FormatError
from .filesystem import LocalFileSystem, content_of

HDFS_KIND = b"HDFS_DELEGATION_TOKEN"
KMS_KIND = b"kms-dt"
RM_KIND = b"RM_DELEGATION_TOKEN"
# YARN renews these through the web port, so they serve an HDFS whose RPC address is not known.
WEB_KINDS = {"http": b"WEBHDFS delegation", "https": b"SWEBHDFS delegation"}
FILE_VARIABLE = "HADOOP_TOKEN_FILE_LOCATION"
_HEADER = b"HDTS\0"
_DAMAGED = "the container's token file is damaged"


class Token(NamedTuple):
    identifier: bytes
    password: bytes
    kind: bytes
    service: bytes

    def __repr__(self) -> str:
        return f"Token({self.kind!r}, {self.service!r})"

    def url_form(self) -> str:
        return base64.urlsafe_b64encode(_encode_fields(self)).decode().rstrip("=")

    def owner(self) -> str:
        return _Reader(self.identifier[1:]).field().decode(errors="replace")

    def last_moment(self) -> float:
        """Returns the time at which a delegation token ends, however often it is renewed."""
        reader = _Reader(self.identifier[1:])
        _owner, _renewer, _real_user, _issued = reader.field(), reader.field(), reader.field(), reader.number()
        return reader.number() / 1000


def from_url_form(text: str) -> Token:
    return _Reader(base64.urlsafe_b64decode(text + "==")).token()


def of_container() -> Dict[bytes, Token]:
    """Returns the container's tokens, by alias. The file is read at each call, since the job may get fresh ones."""
    if not os.environ.get(FILE_VARIABLE):
        return {}
    with open(os.environ[FILE_VARIABLE], "rb") as file:
        return dict(parse_file(file.read()))


def give_to_container(url_forms: List[str]) -> None:
    """Puts the tokens in the container's token file, where our code, new containers and the next command find them."""
    held = of_container()
    for fresh in map(from_url_form, url_forms):
        held = {alias: old for alias, old in held.items() if (old.kind, old.service) != (fresh.kind, fresh.service)}
        held[fresh.service] = fresh
    LocalFileSystem().publish(from_native(os.environ[FILE_VARIABLE]), content_of(encode_file(held)), replace=True)


def parse_file(data: bytes) -> List[Tuple[bytes, Token]]:
    """Returns each token of a credentials file with its alias."""
    if not data.startswith(_HEADER):
        raise FormatError("the container's token file is in an unknown format")
    reader = _Reader(data[len(_HEADER) :])
    return [(reader.field(), reader.token()) for _ in range(reader.number())]


def encode_file(tokens: Dict[bytes, Token]) -> bytes:
    entries = b"".join(_encode_fields((alias, *token)) for alias, token in tokens.items())
    secret_key_count = _encode_number(0)
    return _HEADER + _encode_number(len(tokens)) + entries + secret_key_count


class _Reader(io.BytesIO):
    def exactly(self, size: int) -> bytes:
        if size > len(self.getvalue()) - self.tell():
            raise FormatError(_DAMAGED)
        return self.read(size)

    def number(self) -> int:
        """Reads Hadoop's variable-length integer. Tokens have no negative ones."""
        first = int.from_bytes(self.exactly(1), "big", signed=True)
        if first >= 0:
            return first
        if not -120 <= first < -112:
            raise FormatError(_DAMAGED)
        return int.from_bytes(self.exactly(-112 - first), "big")

    def field(self) -> bytes:
        return self.exactly(self.number())

    def token(self) -> Token:
        return Token(self.field(), self.field(), self.field(), self.field())


def _encode_fields(fields: Iterable[bytes]) -> bytes:
    return b"".join(_encode_number(len(field)) + field for field in fields)


def _encode_number(number: int) -> bytes:
    size = (number.bit_length() + 7) // 8
    return bytes([number]) if number < 128 else bytes([256 - 112 - size]) + number.to_bytes(size, "big")

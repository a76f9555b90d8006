"""The names of jobs and roles, as YARN allows them."""

import re

from ..errors import InvalidInput

_NAME = re.compile(r"[a-z][a-z0-9-]{0,62}")


def is_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def check_name(name: str, kind: str) -> None:
    if not is_name(name):
        mended = re.sub(r"[^a-z0-9]+", "-", name.lower()).lstrip("-0123456789")[:63].rstrip("-")
        raise InvalidInput(
            f"{name!r} is not a valid {kind} name. YARN allows up to 63 lower-case letters, digits and "
            f"dashes, starting with a letter, such as {mended or 'my-' + kind}."
        )

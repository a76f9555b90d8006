"""The logins to private Docker registries that a job brings."""

import json

from ..errors import InvalidInput
from ..store.locations import Location


def read(location: Location, text: str) -> bytes:
    """Checked here, since YARN answers a bad file by quoting it, logins and all."""
    try:
        registries = json.loads(b"".join(location.files.read(location.path)))["auths"]
        logins = {registry: {"auth": login["auth"]} for registry, login in registries.items() if login.get("auth")}
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InvalidInput(f"Cannot read the Docker config file {text}: {error.strerror}.") from None
    except (ValueError, TypeError, KeyError, AttributeError):
        logins = {}
    if not logins:
        raise InvalidInput(
            f'{text} is not a Docker config.json with a login in its "auths". The nodes cannot use a credential '
            "helper: make the file with `docker --config EMPTY_FOLDER login REGISTRY`."
        )
    return json.dumps({"auths": logins}).encode()

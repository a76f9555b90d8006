"""The logins to private Docker registries that a job brings."""

import json

from ..errors import InvalidInput
from ..job import Job, is_url
from ..store import Locations, split_url
from ..store.locations import on_local_disk


def read(locations: Locations, job: Job) -> bytes | None:
    """Return the logins of the job's Docker config. It is checked here, since YARN would quote a bad one."""
    text = job.docker_client_config
    if not text:
        return None
    on_hadoop = is_url(text) and not text.startswith("file:")
    location = locations.on_hadoop(text) if on_hadoop else on_local_disk(split_url(text)[2])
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

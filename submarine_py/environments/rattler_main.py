"""Solves and installs conda packages, as a program of its own. Its one argument is a file with the order, in JSON.

py-rattler takes over 100 MiB, and its threads can crash a Python that exits, so the client does not import it.
"""

import asyncio
import json
import os
import sys
from typing import Any

import rattler


async def install(order: dict[str, Any]) -> None:
    client = rattler.Client.from_config(rattler.Config.from_toml('tls-root-certs = "system"'))
    virtual = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in order["virtual"].items()
    ]
    records = await rattler.solve(
        order["channels"],
        order["specs"],
        gateway=rattler.Gateway(client=client),
        platforms=[order["subdir"], "noarch"],
        virtual_packages=virtual,
    )
    await rattler.install(
        records,
        order["folder"],
        platform=rattler.Subdir(order["subdir"]),
        client=client,
        show_progress=False,
        alternative_target_prefix=order["prefix"],
    )


if __name__ == "__main__":
    exit_code = 0
    try:
        with open(sys.argv[1], "rb") as file:
            asyncio.run(install(json.load(file)))
    except Exception as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
        exit_code = 1
    os._exit(exit_code)

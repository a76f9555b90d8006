"""What mpirun calls in place of ssh: `HOST WORD...` runs the words in that worker's shell."""

import asyncio
import json
import os
import sys
from typing import List

from ..common.protocol import channel, formats, remote
from ..common.system.text import from_native

_FAILED = 255
# A worker may start its command a moment after the launcher does.
_WORKER_SECONDS = 120


def main(work_folder: str, agents_file: str, words: List[str]) -> int:
    while words and words[0].startswith("-"):  # These options were meant for ssh.
        words = words[2:] if words[0] in ("-o", "-p", "-l", "-i") else words[1:]
    with open(os.path.join(work_folder, agents_file)) as file:
        agents = json.load(file)
    if not words or words[0] not in agents:
        workers = ", ".join(name for name in agents if not name[0].isdigit())
        print(f"submarine: mpirun asked for a host that is not one of the job's workers: {workers}", file=sys.stderr)
        return _FAILED
    # The words hold shell syntax, and may name files in the launcher's working directory.
    command = from_native(" ".join(words[1:]).replace(work_folder, "${WORK_DIR}"))

    async def session() -> int:
        ip, port = agents[words[0]]
        link = await channel.connect(ip, port, channel.tls_context(f"{work_folder}/{formats.KEY_LINK}", server=False))
        streams = sys.stdin.buffer, sys.stdout.buffer, sys.stderr.buffer
        return await remote.run(link, ["/bin/sh", "-c", command], *streams, wait=_WORKER_SECONDS)

    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    try:
        return loop.run_until_complete(session())
    except (OSError, remote.Refused) as error:
        print(f"submarine: cannot run a command on {words[0]}: {error}", file=sys.stderr)
        return _FAILED

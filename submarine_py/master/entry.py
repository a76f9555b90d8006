"""Where the bundle starts. Each kind of process imports only its own code, to stay small."""

import os
import sys


def main() -> int:
    if sys.argv[1] == "--remote-shell":
        from ..agent import remote_shell

        os._exit(remote_shell.main(sys.argv[2], sys.argv[3], sys.argv[4:]))
    if sys.argv[1] == "--launcher":
        from ..agent.frameworks import launchers

        return launchers.main(sys.argv[2], sys.argv[3:])
    if sys.argv[1] == "--master":
        from . import yarn_containers

        # Not sys.exit, which would wait for threads that are stuck on the network.
        os._exit(yarn_containers.main())
    from ..agent import guard

    return guard.main(_coordinate_in_chief)


def _coordinate_in_chief(*arguments: object) -> object:
    from .in_chief import coordinate

    return coordinate(*arguments)  # type: ignore[arg-type]

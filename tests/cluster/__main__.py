"""The command line behind scripts/cluster."""

import argparse
import shlex
import signal
import sys
from dataclasses import fields
from pathlib import Path

from .cluster import Cluster, take_down
from .docker.network import PrivateNetwork
from .errors import ClusterError
from .folders import default_folder
from .variation import Variation


def up(options: argparse.Namespace) -> None:
    # Unwind on SIGTERM as on Ctrl-C, so that a half-started cluster is stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    chosen = {field.name: getattr(options, field.name) for field in fields(Variation) if field.name != "settings"}
    cluster = Cluster.start(options.dir, Variation(settings=dict(options.set), **chosen))
    print(f"Hadoop {cluster.variation.version} is up in {cluster.folder}")
    print(f"ResourceManager: {cluster.rm_url}")
    print(f"NameNode:        {cluster.namenode_url}")


def env(options: argparse.Namespace) -> None:
    cluster = Cluster.load(options.dir)
    for name, value in cluster.environment().items():
        print(f"export {name}={shlex.quote(value)}")
    if cluster.variation.tls:
        print(f"# The CA of this cluster: {cluster.ca_bundle}")
    if cluster.variation.has_own_network:
        print("# This cluster has a network of its own. For a shell that reaches it:")
        print(f"# nsenter --net={PrivateNetwork(cluster.folder).path}")


def down(options: argparse.Namespace) -> None:
    take_down(options.dir)


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key, value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="scripts/cluster", description="Run a Hadoop cluster for tests.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(action, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(action.__name__, help=summary)
        command.set_defaults(action=action)
        command.add_argument("--dir", type=Path, default=default_folder(), help="default: %(default)s")
        return command

    start = add(up, "start the cluster, unless it is up")
    start.add_argument("--version", default=Variation.version, help="of Hadoop; default: %(default)s")
    start.add_argument(
        "--set", type=_setting, action="append", default=[], metavar="KEY=VALUE", help="a Hadoop setting"
    )
    start.add_argument("--docker", action="store_true", help="add Docker and pretend GPUs; needs root")
    start.add_argument(
        "--no-services-api",
        dest="services_api",
        action="store_false",
        help="no Services API, no Services jars and no ZooKeeper",
    )
    start.add_argument("--kerberos", action="store_true", help="add a KDC and secure every daemon")
    start.add_argument("--ha", action="store_true", help="add a second ResourceManager and NameNode")
    start.add_argument("--tls", action="store_true", help="serve HTTPS only, with a test CA")
    start.add_argument(
        "--nodes", type=int, choices=(1, 2, 3), default=1, help="over 1 needs root; default: %(default)s"
    )
    start.add_argument("--httpfs", action="store_true", help="add an HttpFS gateway")
    start.add_argument("--kms", action="store_true", help="add a key server, for encryption zones")
    start.add_argument("--stock", action="store_true", help="keep Hadoop's heartbeat, allocation sizes and limits")
    start.add_argument("--fair", action="store_true", help="use the Fair Scheduler")
    start.add_argument("--hdfs-only", action="store_true", help="start no YARN")
    start.add_argument("--realm-of", default="", metavar="FOLDER", help="with --kerberos, share that cluster's KDC")
    add(env, "print the shell exports that point a client at the cluster")
    add(down, "end all that the cluster started and remove its folder")
    return parser


def main() -> None:
    options = _parser().parse_args()
    try:
        options.action(options)
    except (ClusterError, OSError) as error:
        sys.exit(f"cluster: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()

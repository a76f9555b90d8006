"""Making a running cluster out of a plan."""

import contextlib
from pathlib import Path

from . import daemons
from .docker.engine import Engine
from .docker.network import PrivateNetwork
from .docker.node import docker_settings, install_executor
from .ha import ha_settings
from .hdfs_contents import populate_hdfs
from .httpfs import httpfs_settings
from .install import install_hadoop
from .jars import httpfs_jars, kms_jars
from .java import java_home_for
from .kerberos.hadoop import compile_secure_io, kerberos_settings
from .kerberos.realm import Realm, check_kerberos_requirements
from .kms import kms_settings
from .nodes import Node, check_node_requirements, several_node_settings
from .plan import Plan
from .settings import default_settings
from .tls import create_certificates, tls_settings
from .tools import java_home, system_python
from .variation import Variation


def check_requirements(folder: Path, variation: Variation) -> None:
    if variation.docker:
        Engine(folder).check_requirements()
    if variation.kerberos:
        check_kerberos_requirements()
    if variation.nodes > 1:
        check_node_requirements()
    if variation.httpfs:
        httpfs_jars(variation.version)  # Now, since a private network has no route to fetch them by.
    if variation.kms:
        kms_jars(variation.version)
    java_home()
    java_home_for(variation)
    system_python()


def build(plan: Plan, jars: list[Path]) -> None:
    variation, network = plan.variation, PrivateNetwork(plan.folder)
    plan.save()
    plan.folder.chmod(0o755)
    plan.shared_dir.mkdir()
    plan.shared_dir.chmod(0o1777)
    wanted = [jar for jar in jars if variation.services_api or not jar.name.startswith("hadoop-yarn-services")]
    install_hadoop(plan, wanted, _settings(plan))
    if variation.has_own_network:
        network.create()
    with network.inside() if variation.has_own_network else contextlib.nullcontext():
        if variation.docker:
            _start_docker(plan)
        if variation.nodes > 1:
            for name in plan.node_managers:
                Node(plan, name).create()
        if variation.tls:
            create_certificates(plan)
        if variation.kerberos and not variation.realm_of:
            _start_realm(plan)
        if variation.kerberos and not variation.hdfs_only:
            compile_secure_io(plan)
        daemons.launch_all(plan)
        for name in plan.daemons:
            daemons.wait_until_ready(plan, name)
        populate_hdfs(plan)


def _settings(plan: Plan) -> dict[str, str]:
    variation, settings = plan.variation, default_settings(plan)
    if variation.docker:
        settings |= docker_settings(plan)
    if variation.kerberos:
        settings |= kerberos_settings(plan)
    if variation.ha:
        settings |= ha_settings(plan)
    if variation.tls:
        settings |= tls_settings(plan)
    if variation.nodes > 1:
        settings |= several_node_settings()
    if variation.httpfs:
        settings |= httpfs_settings(plan)
    if variation.kms:
        settings |= kms_settings(plan)
    return settings | dict(variation.settings)


def _start_docker(plan: Plan) -> None:
    engine = Engine(plan.folder)
    install_executor(plan, engine)
    engine.launch()
    engine.wait_until_ready()


def _start_realm(plan: Plan) -> None:
    Realm(plan).create()
    daemons.launch(plan, "kdc")
    daemons.wait_until_ready(plan, "kdc")

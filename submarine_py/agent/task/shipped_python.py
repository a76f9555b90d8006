"""The variables with which a shipped Python environment works as it did at home."""

import glob
import json
import os
from typing import Dict

from ..system import certificates
from ..system.processes import Processes
from ..system.text import from_native, to_native

_AUTHORITIES = "__submarine_authorities.pem"
_ACTIVATION_SECONDS = 120
_ACTIVATE = 'for script; do . "$script" >&2; done; exec env -0'
# The shell that runs the scripts sets these for itself.
_OF_THE_SHELL = ("_", "PWD", "OLDPWD", "SHLVL")


def activated(env: Dict[str, str], link: str) -> Dict[str, str]:
    """Those to add. They also stand in for the compiled-in paths, where the environment is mounted read-only."""
    prefix, is_conda = from_native(os.path.abspath(link)), os.path.isdir(f"{link}/conda-meta")
    defaults = {"PYTHONNOUSERSITE": "1"}
    if is_conda:
        if os.path.isdir(f"{link}/share/zoneinfo"):
            defaults["PYTHONTZPATH"] = f"{prefix}/share/zoneinfo:/usr/share/zoneinfo"
        if "SSL_CERT_FILE" not in env and _gather_authorities(link):
            defaults["SSL_CERT_FILE"] = from_native(os.path.abspath(_AUTHORITIES))
        defaults.update(_set_through_conda(link))
    added = {name: value for name, value in defaults.items() if name not in env}
    added["PATH"] = f"{prefix}/bin:{env.get('PATH', os.defpath)}"
    added["CONDA_PREFIX" if is_conda else "VIRTUAL_ENV"] = prefix
    return added


async def run_activation_scripts(processes: Processes, shell: str, env: Dict[str, str]) -> Dict[str, str]:
    """The variables that packages such as GDAL and the compilers set in a conda environment."""
    scripts = sorted(glob.glob(f"{glob.escape(to_native(env['CONDA_PREFIX']))}/etc/conda/activate.d/*.sh"))
    if not scripts:
        return {}
    words = [shell, "-c", _ACTIVATE, shell, *map(from_native, scripts)]
    pairs = (line.partition("=") for line in (await processes.capture(words, env, _ACTIVATION_SECONDS)).split("\0"))
    return {name: value for name, equals, value in pairs if equals and name not in _OF_THE_SHELL}


def _gather_authorities(link: str) -> bool:
    """The node's, which may have the site's own, and the environment's, which may have the user's."""
    bundles = [
        path for path in (certificates.system_bundle(), f"{link}/ssl/cacert.pem") if path and os.path.isfile(path)
    ]
    with open(_AUTHORITIES, "wb") as gathered:
        for path in bundles:
            with open(path, "rb") as bundle:
                gathered.write(bundle.read() + b"\n")
    return bool(bundles)


def _set_through_conda(link: str) -> Dict[str, str]:
    """By `conda env config vars set`."""
    try:
        with open(f"{link}/conda-meta/state", encoding="utf-8") as state:
            variables = json.load(state).get("env_vars", {})
    except (FileNotFoundError, ValueError):
        return {}
    return {name: str(value) for name, value in variables.items() if value != "***unset***"}

"""Where jobs run. A runtime is imported only when it is used."""

from importlib import import_module

from .. import settings
from ..errors import InvalidInput
from .base import Caveat, Launch, Phase, Report, Request, Runtime, SchedulerHost, StartUncertain

_BUILT_IN = {"yarn": f"{__name__}.yarn.runtime:YarnRuntime", "local": f"{__name__}.local.runtime:LocalRuntime"}
_JAVA_FACTORIES = ("YarnServiceRuntimeFactory", "YarnRuntimeFactory", "TonyRuntimeFactory")


def load(site_settings: settings.Settings, chosen: str | None) -> Runtime:
    site_settings = site_settings.overridden({settings.RUNTIME.name: chosen}) if chosen else site_settings
    name = site_settings.get(settings.RUNTIME) or ("yarn" if site_settings.hadoop_folder else "local")
    if name.startswith("org.apache.") and name.endswith(_JAVA_FACTORIES):
        name = "yarn"
    module, _, class_name = _BUILT_IN.get(name.lower(), name).partition(":")
    if not class_name or not module[:1].isidentifier():
        raise InvalidInput(f"Unknown runtime {name!r}. Use yarn, local or MODULE:CLASS.")
    try:
        runtime_class = getattr(import_module(module), class_name)
    except (ImportError, AttributeError) as error:
        raise InvalidInput(f"Cannot load the runtime {name!r}: {error}.") from error
    if not (isinstance(runtime_class, type) and issubclass(runtime_class, Runtime)):
        raise InvalidInput(f"{name!r} is not a subclass of {Runtime.__module__}.Runtime.")
    return runtime_class(site_settings)

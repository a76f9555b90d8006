"""`Job`, the checked description of a job. Every command translates its flags into one."""

import base64
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from . import values
from .checks import check_framework, check_job
from .description import JobDescription
from .fields import convert_fields
from .frameworks import DEFAULT_FRAMEWORK, FRAMEWORKS, PLAIN_FRAMEWORK
from .resources import Resources
from .role import Role
from .values import name_like


@dataclass(frozen=True, kw_only=True)
class Job(JobDescription):
    """A job to submit. Task 0 of its first role is the chief. Options left at None take the site's value."""

    framework: str = DEFAULT_FRAMEWORK

    def __post_init__(self) -> None:
        convert_fields(Job, self)
        check_job(self)

    @classmethod
    def from_function(
        cls,
        function: Callable[..., Any],
        *,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        name: str | None = None,
        framework: str = PLAIN_FRAMEWORK,
        workers: int = 1,
        resources: Resources | str = "memory=4G,vcores=1",
        **fields: Any,
    ) -> Self:
        """A job whose every task calls `function(*args, **kwargs)`. `fields` are any others of a `Job`.

        `Client.result` gives what the chief returned. The name is by default the function's. With `map`, each
        worker calls `function(file, output_dir, *args, **kwargs)` for one file after another, or for a list of
        them. A class is made once in each worker, with the arguments, and its object is called with those two.
        """
        from .functions import pickle_call, runner_command

        if not callable(function):
            raise values.refusal(function, "The argument function", "a function")
        if not values.is_list(args) or not isinstance(kwargs, Mapping | None):
            raise values.UnusableValue("args must be a list, even of one item, and kwargs a dict.")
        check_framework(framework)
        own: dict[str, Any] = {"name": "worker", "replicas": workers, "resources": resources}
        if fields.get("map"):
            roles = [Role(command=runner_command("map"), **own)]
        else:
            command = FRAMEWORKS[framework].in_every_rank(runner_command("call"))
            roles = FRAMEWORKS[framework].roles(Role(command=command, **own))
        called = name_like(getattr(function, "__name__", ""))
        if name is None:
            name = called if called and all(role.name != called for role in roles) else "function"
        call = base64.b64encode(b"".join(pickle_call(function, args, kwargs or {}))).decode()
        return cls(name=name, framework=framework, roles=roles, pickled_call=call, **fields)

    def takes_shard(self, role: Role) -> bool:
        return FRAMEWORKS[self.framework].takes_shard(role)

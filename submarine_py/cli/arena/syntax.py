"""Arena's flag syntax: `--switch=true`, the old camelCase names, and an answer for each flag that cannot work."""

import difflib
import logging
import re

import click

from ... import FRAMEWORKS
from ..shared.options import COMMAND_ALIASES, FRAMEWORK_OF_TYPE

log = logging.getLogger(__name__)
_KUBERNETES = "it belongs to Kubernetes"
_ROLES = "(?:worker|ps|chief|evaluator)"
# Each row has a flag's pattern, the values that ask for what happens anyway, and why any other is refused.
_REFUSED = [
    (r"image-pull-secret", (), "give the registry's login with --docker-client-config"),
    (r"image-pull-policy", ("IfNotPresent",), "the site decides when nodes pull"),
    (rf"{_ROLES}-(?:cpu|memory)-limit", (), "on YARN the request is the limit"),
    (rf"(?:{_ROLES}|ssh)-port", ("0",), "each task is given a free port"),
    (rf"{_ROLES}-selector", (), "YARN takes one node label for the whole job. Use --selector"),
    (rf"{_ROLES}-affinity-policy", ("none",), "most clusters have YARN's placement handler off"),
    (rf"{_ROLES}-affinity-constraint", ("preferred",), "most clusters have YARN's placement handler off"),
    (r"role-sequence", (), "all tasks start together"),
    (r"ttl-after-finished", (), "a finished job holds nothing. Remove old records with `submarine prune`"),
    (r"clean-task-policy", ("Running", "All"), "containers are always freed, and logs are kept"),
    (r"share-memory", (), "YARN cannot size /dev/shm. Docker tasks get a large one anyway"),
    (r"model-(?:name|source)", (), "there is no model registry"),
    (r"toleration|scheduler|rdma|host-?ipc|host-?pid|sync-image|gputopology|mounts-on-launcher", (), _KUBERNETES),
    (r"config|arena-namespace|pprof|trace|helm-binary", (), _KUBERNETES),
]


class ArenaGroup(click.Group):
    """Finds a command by any of its aliases. A framework's command is named like `tf` or like `tfjob`."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if framework := FRAMEWORK_OF_TYPE.get(cmd_name.lower()):
            kind = FRAMEWORKS[framework].aliases[0]
            return self.commands.get(kind) or self.commands.get(f"{kind}job")
        return self.commands.get(COMMAND_ALIASES.get(cmd_name, cmd_name))


class ArenaCommand(click.Command):
    """Rewrites Arena's syntax into click's own, and keeps the words as typed in `ctx.meta["words"]`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["words"] = list(args)
        if ctx.resilient_parsing:
            return super().parse_args(ctx, args)
        options = {flag: o for o in self.get_params(ctx) if isinstance(o, click.Option) for flag in o.opts}
        words, rewritten, seen = list(args), [], set()
        while words and words[0] != "--":
            word = words.pop(0)
            flag, equals, value = word.partition("=")
            if not re.fullmatch(r"--[\w-]+|-\w", flag):
                rewritten.append(word)
                continue
            option = options.get(flag)
            if not option and flag.startswith("--") and (option := options.get(_dashed(flag))):
                log.warning("%s is an old spelling of %s.", flag, _dashed(flag))
            if not option:
                _ignore_or_refuse(ctx, flag, value if equals else words.pop(0) if words else "")
                continue
            if option in seen and not option.multiple:
                ctx.fail(f"{flag} is given twice. Keep the one that you mean.")
            seen.add(option)
            if not option.is_flag:
                if not equals and (not words or words[0].partition("=")[0] in options):
                    ctx.fail(f"{flag} needs a value.")
                rewritten += [option.opts[0], value if equals else words.pop(0)]
            elif not equals or click.BOOL.convert(value, option, ctx):
                rewritten.append(option.opts[0])
        defaults = self.default_words(ctx, {str(option.name) for option in seen})
        ctx.meta["words"][:0] = defaults
        return super().parse_args(ctx, defaults + rewritten + words)

    def default_words(self, ctx: click.Context, given: set[str]) -> list[str]:
        """The flags to put before the typed ones. `given` holds the names of those that were typed."""
        return []


def _dashed(flag: str) -> str:
    return re.sub(r"(?<=[a-z])[A-Z]", r"-\g<0>", flag).lower()


def _ignore_or_refuse(ctx: click.Context, flag: str, value: str) -> None:
    for pattern, harmless, why in _REFUSED:
        if re.fullmatch(pattern, _dashed(flag).lstrip("-")):
            if value not in harmless:
                ctx.fail(f"{flag} cannot be honoured: {why}.")
            return
    known = [name for option in ctx.command.params for name in option.opts]
    near = difflib.get_close_matches(flag, known, n=1, cutoff=0.8)
    hint = f"Did you mean {near[0]}?" if near else "If it belongs to your command, put the whole command in quotes."
    ctx.fail(f"`{ctx.command_path.partition(' ')[2]}` has no flag {flag}. {hint}")

from ...errors import InvalidInput
from ..description import JobDescription
from .base import Framework


class Plain(Framework):
    def check(self, job: JobDescription) -> None:
        """It is the default of `run`, so its user may only have forgotten to name another."""
        for warning in self.warnings(job):
            raise InvalidInput(warning)


FRAMEWORK = Plain(
    title="a plain",
    kind="PlainJob",
    aliases=("plain", "plainjob"),
    example='--workers 2 --localization work.py "python3 work.py"',
)

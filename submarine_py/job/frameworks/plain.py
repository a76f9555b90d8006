from ...errors import InvalidInput
from ..description import JobDescription
from .base import Framework


class Plain(Framework):
    def check(self, job: JobDescription) -> None:
        """Refuses what others only warn of. This is the default of `run`, so the user may have forgotten to choose."""
        for warning in self.warnings(job):
            raise InvalidInput(warning)


FRAMEWORK = Plain(
    title="a plain",
    kind="PlainJob",
    aliases=("plain", "plainjob"),
    example='--workers 2 --localization work.py "python3 work.py"',
)

from ...common.protocol import EndRule
from ..role import Role
from .base import ServedWorkers


class Dask(ServedWorkers):
    def threads(self, role: Role, slots: int) -> int:
        """A worker runs a task on each of its cores."""
        return 1 if role.end_rule == EndRule.SERVED else role.resources.vcores


FRAMEWORK = Dask(
    title="a Dask",
    kind="DaskJob",
    aliases=("dask", "daskjob"),
    chief="driver",
    example='--workers 4 --cpu 4 --localization driver.py "python3 driver.py"',
)

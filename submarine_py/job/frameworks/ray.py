from ...common.protocol import EndRule
from ..role import Role
from .base import ServedWorkers


class Ray(ServedWorkers):
    def threads(self, role: Role, slots: int) -> int:
        """Ray sets the number for each task that it runs."""
        return 0 if role.end_rule == EndRule.SERVED else role.resources.vcores


FRAMEWORK = Ray(
    title="a Ray",
    kind="RayJob",
    aliases=("ray", "rayjob"),
    chief="driver",
    example='--workers 4 --cpu 4 --localization driver.py "python3 driver.py"',
)

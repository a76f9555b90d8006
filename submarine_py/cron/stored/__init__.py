"""What is stored about schedules and their schedulers."""

from .definitions import Definition, Definitions
from .generations import Generation, Generations

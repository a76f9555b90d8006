"""What is stored about schedules, their runs and their schedulers."""

from .definitions import Definition, Definitions
from .generations import Generation, Generations
from .ledger import Claim, Ending, Ledger, Snapshot

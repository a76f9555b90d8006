"""Adds up the ranks' numbers with mpi4py. Run it with `mpirun python3 allreduce.py`."""

import os
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
mine, total = array("d", [world.rank + 1]), array("d", [0])
world.Allreduce(mine, total, op=MPI.SUM)
tasks = world.gather(f"{os.environ['SUBMARINE_ROLE']}-{os.environ['SUBMARINE_INDEX']}")
if world.rank == 0:
    print(f"sum {total[0]:g} from {' '.join(tasks)}")

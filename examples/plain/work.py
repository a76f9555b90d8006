"""Each task takes its own part of a sum, and knows nothing of the others."""

import os

rank, size = int(os.environ["SUBMARINE_RANK"]), int(os.environ["SUBMARINE_SIZE"])
print(f"part {rank} of {size}: {sum(range(rank, 1001, size))}")

"""Trains one linear model on all workers. Each reads only the folder `train`, which is its share of the data."""

import os
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import torch
import torch.distributed as dist
import torch.distributed.nn  # If PyTorch imports it later, it keeps the process group alive for good.

dist.init_process_group("gloo")
output = Path(os.environ["SUBMARINE_OUTPUT_DIR"])
share = pq.read_table("train").to_pydict()
pixels, labels = torch.tensor(share["pixels"]), torch.tensor(share["label"])
np.savetxt(output / f"rows-{dist.get_rank()}.txt", share["row"], "%d")

total = torch.tensor(len(labels))
dist.all_reduce(total)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 10))
optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
# Shares differ in size, so each step takes a whole share. Every worker then makes the same number of steps.
for _ in range(100):
    optimizer.zero_grad()
    loss = torch.nn.functional.cross_entropy(model(pixels), labels, reduction="sum")
    (loss * dist.get_world_size() / total).backward()
    optimizer.step()

if dist.get_rank() == 0:
    torch.save(model.module.state_dict(), output / "model.pt")
    print(f"trained on {total} rows")
# Gloo's threads end only once nothing holds the group. Left running, they can abort the process as it exits.
del model
dist.destroy_process_group()

"""Fits a line with DistributedDataParallel, as a plain script or under torchrun. Resumes from its checkpoint."""

import os
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.nn  # If PyTorch imports it later, it keeps the process group alive for good.

EPOCHS = 5
CHECKPOINT = Path(os.environ.get("SUBMARINE_OUTPUT_DIR", "."), "model.pt")

# Submarine has set everything that this needs.
dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(rank)
model, first_epoch = torch.nn.Linear(3, 1), 1
if CHECKPOINT.exists():
    saved = torch.load(CHECKPOINT)
    model.load_state_dict(saved["model"])
    first_epoch = saved["epoch"] + 1
parallel = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(parallel.parameters(), lr=0.1)

for epoch in range(first_epoch, EPOCHS + 1):
    for _ in range(10):
        points = torch.randn(64, 3)
        loss = torch.nn.functional.mse_loss(parallel(points), points @ torch.tensor([[1.0], [2.0], [3.0]]))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    if rank == 0:
        print(f"epoch {epoch}: loss {loss.item():.5f}")
        torch.save({"model": model.state_dict(), "epoch": epoch}, CHECKPOINT)

# One write, since ranks may share a log file.
print(f"rank {rank} of {dist.get_world_size()}: weights {model.weight.tolist()[0]}\n", end="")
dist.barrier()
# Gloo's threads end only once nothing holds the group. Left running, they can abort the process as it exits.
del parallel
dist.destroy_process_group()

"""Training that can be killed at any moment, and goes on from its last checkpoint with any number of workers.

Each step's batch follows from the step's number alone, so a restart changes nothing in the result.
"""

import argparse
import os
import signal
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.nn  # If PyTorch imports it later, it keeps the process group alive for good.

BATCH = 120
CHECKPOINT = Path(os.environ.get("SUBMARINE_OUTPUT_DIR", "."), "checkpoint.pt")

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=200)
parser.add_argument("--save-every", type=int, default=20)
parser.add_argument("--pause", type=float, default=0, help="seconds, to stand in for a larger model's step")
options = parser.parse_args()

dist.init_process_group("gloo")
rank, workers = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
model = torch.nn.Linear(3, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.0005, momentum=0.5)
step = 0
if CHECKPOINT.exists():
    saved = torch.load(CHECKPOINT)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    step = saved["step"]
parallel = torch.nn.parallel.DistributedDataParallel(model)
print(f"rank {rank} of {workers} starts at step {step}\n", end="")


def save():
    # By a rename, so that the file is whole whenever this process dies.
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}, "checkpoint.part")
    os.replace("checkpoint.part", CHECKPOINT)


# SIGTERM comes before a preemption or a change of size. The step in hand is finished, and then saved.
must_stop = torch.zeros(1)
signal.signal(signal.SIGTERM, lambda *_: must_stop.fill_(1))

stopping = False
while step < options.steps and not stopping:
    points = torch.randn(BATCH, 3, generator=torch.Generator().manual_seed(step))[rank::workers]
    loss = torch.nn.functional.mse_loss(parallel(points), points @ torch.tensor([[1.0], [2.0], [3.0]]))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    step += 1
    time.sleep(options.pause)
    # All ranks must stop after the same step.
    dist.all_reduce(votes := must_stop.clone())
    stopping = bool(votes)
    if rank == 0 and (stopping or step % options.save_every == 0 or step == options.steps):
        save()

dist.barrier()
# Gloo's threads end only once nothing holds the group. Left running, they can abort the process as it exits.
del parallel
dist.destroy_process_group()
if stopping:
    raise SystemExit(f"rank {rank} stopped at step {step}")
print(f"rank {rank} of {workers}: weights {model.weight.tolist()[0]}\n", end="")

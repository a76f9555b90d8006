import glob
import itertools
import shutil
import time

import diary
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp

diary.note("began")
dist.init_process_group("gloo")
own = f"part-{dist.get_rank()}"
state = {own: torch.zeros(2_000_000), "step": torch.zeros(1)}
if saved := sorted(glob.glob(f"{diary.OUTPUTS}/step-*")):
    dcp.load(state, checkpoint_id=saved[-1])
    assert (state[own] == state["step"]).all()
first = int(state["step"])
diary.note_start(first)
for step in itertools.count(first + 1):
    time.sleep(0.2)
    dist.barrier()
    if step % 20 == 0:
        diary.note("saving", step)
        dcp.save(
            {name: each.fill_(step) for name, each in state.items()}, checkpoint_id=f"{diary.OUTPUTS}/step-{step:08}"
        )
        for old in sorted(glob.glob(f"{diary.OUTPUTS}/step-*"))[:-2] if dist.get_rank() == 0 else ():
            shutil.rmtree(old)
        diary.note("saved", step)

"""An ordinary DeepSpeed script, on GPUs or CPUs."""

import deepspeed
import torch

# On CPUs, DeepSpeed would first spend minutes compiling this, for ranks that share a machine.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
deepspeed.init_distributed("nccl" if torch.cuda.is_available() else "gloo")
model = torch.nn.Linear(3, 1, bias=False)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config={"train_micro_batch_size_per_gpu": 16})
torch.manual_seed(engine.global_rank)
for _ in range(100):
    inputs = torch.randn(16, 3, device=engine.device)
    wanted = inputs @ torch.tensor([1.0, 2.0, 3.0], device=engine.device)
    engine.backward(torch.nn.functional.mse_loss(engine(inputs)[:, 0], wanted))
    engine.step()
print(f"rank {engine.global_rank} of {engine.world_size}: weights {model.weight[0].tolist()}\n", end="")

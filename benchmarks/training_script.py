"""Trains a small network as a user's script would, and notes the mean time of a step in the file that it is given."""

import os
import sys
import time

import torch

WARM_UP_STEPS, STEPS, STEPS_FOR_A_CHECKPOINT = 100, 2000, 500

layers = [torch.nn.Linear(256, 512), torch.nn.ReLU(), torch.nn.Linear(512, 512), torch.nn.ReLU()]
model = torch.nn.Sequential(*layers, torch.nn.Linear(512, 10))
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
inputs, labels = torch.randn(128, 256), torch.randint(10, (128,))
for step in range(-WARM_UP_STEPS, STEPS):
    if step == 0:
        began = time.perf_counter()
    optimizer.zero_grad()
    loss = torch.nn.functional.cross_entropy(model(inputs), labels)
    loss.backward()
    optimizer.step()
    print(step, loss.item())
    if step % STEPS_FOR_A_CHECKPOINT == 0:
        torch.save(model.state_dict(), f"{os.environ['SUBMARINE_OUTPUT_DIR']}/model.pt")
with open(sys.argv[1], "w") as note:
    print((time.perf_counter() - began) / STEPS, file=note)

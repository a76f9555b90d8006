"""Scores `model.pt` on the folder `test`."""

import pyarrow.parquet as pq
import torch

model = torch.nn.Linear(64, 10)
model.load_state_dict(torch.load("model.pt"))
test = pq.read_table("test").to_pydict()
correct = model(torch.tensor(test["pixels"])).argmax(1) == torch.tensor(test["label"])
print(f"accuracy {correct.float().mean():.3f}")

"""An ordinary script for Hugging Face's Trainer. Start it with python, torchrun or `accelerate launch`."""

import torch
from transformers import Trainer, TrainingArguments


class Line(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(3, 1, bias=False)

    def forward(self, inputs: torch.Tensor, labels: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"loss": torch.nn.functional.mse_loss(self.layer(inputs)[:, 0], labels)}


rows = [{"inputs": row, "labels": row @ torch.tensor([1.0, 2.0, 3.0])} for row in torch.randn(1024, 3)]
model = Line()
options = TrainingArguments(
    "out", learning_rate=0.2, max_steps=150, save_strategy="no", disable_tqdm=True, report_to=[]
)
Trainer(model, options, train_dataset=rows).train()
print(f"rank {options.process_index} of {options.world_size}: weights {model.layer.weight[0].tolist()}\n", end="")

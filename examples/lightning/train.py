"""An ordinary Lightning script. Nothing in it knows of the cluster."""

import lightning
import torch


class Line(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(3, 1, bias=False)

    def training_step(self, batch: list[torch.Tensor], _: int) -> torch.Tensor:
        return torch.nn.functional.mse_loss(self.layer(batch[0]), batch[1])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


inputs = torch.randn(1024, 3)
data = torch.utils.data.TensorDataset(inputs, inputs @ torch.tensor([[1.0], [2.0], [3.0]]) + torch.randn(1024, 1) / 20)
model, trainer = Line(), lightning.Trainer(max_epochs=4, enable_progress_bar=False)
trainer.fit(model, torch.utils.data.DataLoader(data, batch_size=16))
print(f"rank {trainer.global_rank} of {trainer.world_size}: weights {model.layer.weight[0].tolist()}\n", end="")

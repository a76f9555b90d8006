"""Runs in a task: unchanged libraries on `hdfs://`, with no Java to be found."""

import shutil
import sys

import datasets
import lightning
import pandas
import pyarrow.dataset
import torch

assert not shutil.which("java")
root = f"hdfs://{sys.argv[1]}"
frame = pandas.read_csv(f"{root}/rows.csv")
frame.to_parquet(f"{root}/table/rows.parquet")
assert pandas.read_parquet(f"{root}/table/rows.parquet").equals(frame)
assert pandas.read_parquet(f"{root}/table").equals(frame)
assert pyarrow.dataset.dataset(f"fsspec+{root}/table").count_rows() == len(frame)
loaded = datasets.load_dataset("parquet", data_files=f"{root}/table/*.parquet", split="train")
loaded.save_to_disk(f"{root}/saved")
assert list(datasets.load_from_disk(f"{root}/saved")["y"]) == list(frame.y)


class Line(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.slope = torch.nn.Parameter(torch.zeros(1))

    def training_step(self, batch, _):
        return ((batch[:, 0] * self.slope - batch[:, 1]) ** 2).mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


checkpoint, batches = f"{root}/model.ckpt", torch.utils.data.DataLoader(torch.tensor(frame.values), batch_size=9)
for epochs in (1, 2, 3):
    trainer = lightning.Trainer(max_epochs=epochs, default_root_dir=root, enable_progress_bar=False)
    steps = []
    (model := Line()).on_train_batch_end = lambda *_, steps=steps: steps.append(1)
    trainer.fit(model, batches, ckpt_path=checkpoint if epochs > 1 else None)
    trainer.save_checkpoint(checkpoint)
    print(f"step {trainer.global_step} after {len(steps)}")

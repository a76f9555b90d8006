import glob
import os
import time

import diary
import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint


class Net(lightning.LightningModule):
    is_first_step = True

    def __init__(self):
        super().__init__()
        self.layer, self.table = torch.nn.Linear(3, 1), torch.nn.Parameter(torch.zeros(1_000_000))

    def training_step(self, batch, _):
        if self.is_first_step:
            self.is_first_step = False
            diary.note_start(self.global_step)
            diary.note("best", best.best_model_path or "none", os.path.exists(best.best_model_path))
        time.sleep(0.2)
        # The first epoch is the best, and every later one is worse than the one before.
        self.log("score", float(self.current_epoch), on_step=False, on_epoch=True)
        return self.layer(batch[0]).pow(2).mean() + self.table.sum() * 0

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


class Latest(ModelCheckpoint):
    def _save_checkpoint(self, trainer, filepath):
        diary.note("saving", trainer.global_step)
        super()._save_checkpoint(trainer, filepath)
        diary.note("saved", trainer.global_step)


diary.note("began")
best = ModelCheckpoint(f"{diary.OUTPUTS}/best", "{epoch}", monitor="score")
latest = Latest(f"{diary.OUTPUTS}/latest", "{step:08d}")
trainer = lightning.Trainer(
    max_epochs=-1, callbacks=[best, latest], default_root_dir=diary.OUTPUTS, enable_progress_bar=False
)
data = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.randn(40, 3)), num_workers=1)
trainer.fit(Net(), data, ckpt_path=max(glob.glob(f"{diary.OUTPUTS}/latest/*.ckpt"), default=None))

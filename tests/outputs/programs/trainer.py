import time

import diary
import torch
from transformers import Trainer, TrainerCallback, TrainingArguments
from transformers.trainer_utils import get_last_checkpoint


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.table = torch.nn.Linear(3, 1), torch.nn.Parameter(torch.zeros(1_000_000))

    def forward(self, inputs, labels):
        time.sleep(0.2)
        return {"loss": torch.nn.functional.mse_loss(self.layer(inputs)[:, 0], labels) + self.table.sum() * 0}


class Notes(TrainerCallback):
    is_first_step = True

    def on_step_begin(self, args, state, control, **_):
        if self.is_first_step:
            self.is_first_step = False
            diary.note_start(state.global_step)

    def on_step_end(self, args, state, control, **_):
        if control.should_save:
            diary.note("saving", state.global_step)

    def on_save(self, args, state, control, **_):
        diary.note("saved", state.global_step)


diary.note("began")
rows = [{"inputs": row, "labels": row.sum()} for row in torch.randn(256, 3)]
options = TrainingArguments(
    diary.OUTPUTS, max_steps=10**6, save_steps=20, save_total_limit=2, disable_tqdm=True, report_to=[]
)
Trainer(Net(), options, train_dataset=rows, callbacks=[Notes()]).train(get_last_checkpoint(diary.OUTPUTS))

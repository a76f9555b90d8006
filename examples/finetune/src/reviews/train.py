"""Fine-tunes a small model to tell good reviews from bad ones. It is plain PyTorch, with one rank for each worker."""

import os

import pyarrow.parquet as pq
import torch
import torch.distributed as dist
from transformers import AutoModelForSequenceClassification, AutoTokenizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
BATCH_SIZE, HELD_OUT, EPOCHS = 16, 32, 2


def main() -> None:
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=2).train()
    shared = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-4)

    def batch_of(rows: list[dict]) -> dict:
        texts = tokenizer([row["text"] for row in rows], padding=True, return_tensors="pt")
        return {**texts, "labels": torch.tensor([row["label"] for row in rows])}

    rows = pq.read_table("reviews").to_pylist()
    # A worker's share may have fewer batches than the others'.
    with shared.join():
        for start in [*range(HELD_OUT, len(rows), BATCH_SIZE)] * EPOCHS:
            shared(**batch_of(rows[start : start + BATCH_SIZE])).loss.backward()
            optimizer.step()
            optimizer.zero_grad()

    held_out = batch_of(rows[:HELD_OUT])
    with torch.no_grad():
        accuracy = (model.eval()(**held_out).logits.argmax(1) == held_out["labels"]).float().mean()
    print(f"rank {dist.get_rank()} of {dist.get_world_size()}: accuracy {accuracy:.2f}")
    if dist.get_rank() == 0:
        for part in (model, tokenizer):
            part.save_pretrained(os.environ.get("SUBMARINE_OUTPUT_DIR", "model"))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

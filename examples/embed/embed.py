"""Embeds the texts of one Parquet file with a small model. `submarine map` runs it for each file of a folder."""

# /// script
# dependencies = ["pyarrow", "torch", "transformers"]
# ///

import os
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def embeddings_of(texts: list[str]) -> list[list[float]]:
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokens = AutoTokenizer.from_pretrained(MODEL)(texts, padding=True, truncation=True, return_tensors="pt")
    with torch.no_grad():
        states, mask = AutoModel.from_pretrained(MODEL)(**tokens).last_hidden_state, tokens["attention_mask"][..., None]
    return ((states * mask).sum(1) / mask.sum(1)).tolist()


if __name__ == "__main__":
    source = Path(sys.argv[1])
    table = pq.read_table(source)
    table = table.append_column("embedding", pa.array(embeddings_of(table["text"].to_pylist())))
    pq.write_table(table, Path(os.environ.get("SUBMARINE_OUTPUT_DIR", "."), f"embedded-{source.name}"))

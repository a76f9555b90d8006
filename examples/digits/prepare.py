"""Writes the UCI handwritten digits (Alpaydin and Kaynak, as scikit-learn ships them) as partitioned Parquet."""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.datasets import load_digits

pixels, labels = load_digits(return_X_y=True)
rows = np.arange(len(labels))
table = pa.table(
    {"row": rows, "pixels": list(pixels / 16), "label": labels, "split": np.where(rows % 5, "train", "test")}
)
pq.write_to_dataset(table, sys.argv[1], partition_cols=["split", "label"])

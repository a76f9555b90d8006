"""Writes two Parquet files of made-up reviews into the folder `reviews`."""

import itertools
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

THINGS = ["film", "book", "meal", "hotel", "concert", "game", "course", "trip"]
OPENINGS = ["The {} was", "I found the {}", "All in all, that {} is", "My friends call this {}"]
VERDICTS = [["dull", "awful", "a waste of time", "poor", "a mess"], ["great", "superb", "a joy", "fine", "lovely"]]

rows = [
    {"text": f"{opening.format(thing)} {verdict}.", "label": label}
    for thing, opening, label in itertools.product(THINGS, OPENINGS, (0, 1))
    for verdict in VERDICTS[label]
]
random.Random(0).shuffle(rows)
Path("reviews").mkdir(exist_ok=True)
for part in range(2):
    pq.write_table(pa.Table.from_pylist(rows[part::2]), f"reviews/part-{part}.parquet")

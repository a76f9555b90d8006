"""Writes 4,000 random points and their labels as 8 CSV files. Usage: make_data.py FOLDER"""

import random
import sys
from pathlib import Path

folder = Path(sys.argv[1])
folder.mkdir(exist_ok=True)
random.seed(0)
for part in range(8):
    lines = ["x,y,z,label"]
    for _ in range(500):
        x, y, z = (random.uniform(-1, 1) for _ in range(3))
        label = int(2 * x - y + 0.5 * z + random.uniform(-0.8, 0.8) > 0.3)
        lines.append(f"{x:.3f},{y:.3f},{z:.3f},{label}")
    (folder / f"part-{part}.csv").write_text("\n".join(lines) + "\n")

"""Logistic regression on data/*.csv, with any number of workers. It needs only Python 3.6.

Each file has a header and numbers, and its last column is the label, 0 or 1. The workers add up their
gradients at every step, so their number does not change the result.
"""

import argparse
import csv
import json
import math
import os
import signal
import socket
import sys
import time
from pathlib import Path

RANK, WORLD_SIZE = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
OUTPUTS = Path(os.environ.get("SUBMARINE_OUTPUT_DIR", "."))


def connect():
    """Rank 0 gets a connection to each other worker, and they get one to it."""
    if WORLD_SIZE == 1:
        return []
    address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    if RANK == 0:
        with socket.socket() as server:
            server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            server.bind(address)
            server.listen(WORLD_SIZE)
            return [server.accept()[0].makefile("rw") for _ in range(WORLD_SIZE - 1)]
    for _ in range(600):
        try:
            return [socket.create_connection(address).makefile("rw")]
        except ConnectionRefusedError:
            time.sleep(0.1)
    sys.exit("Rank 0 did not listen within a minute.")


def all_reduce(peers, numbers):
    """Adds up the workers' lists, and gives each worker the totals."""
    try:
        if RANK == 0:
            lists = [numbers, *(json.loads(peer.readline()) for peer in peers)]
            numbers = [math.fsum(each[n] for each in lists) for n in range(len(numbers))]
        for peer in peers:
            print(json.dumps(numbers), file=peer, flush=True)
        return numbers if RANK == 0 else json.loads(peers[0].readline())
    except (OSError, ValueError):
        stop("Another worker has gone.")


def stop(message):
    # A command that dies of a signal may have been in the middle of a save, so this one exits by itself.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.exit(message)


def read_rows():
    rows = []
    for path in sorted(Path("data").glob("*.csv")):
        with path.open() as file:
            rows += [[float(cell) for cell in row] for row in list(csv.reader(file))[1:] if row]
    return rows or sys.exit("There are no rows in data/*.csv.")


def totals(weights, rows):
    """The rows' count, and their sums of the loss, the right answers and the gradient. The bias is the last weight."""
    loss, right, gradient = 0, 0, [0] * len(weights)
    for *features, label in rows:
        inputs = [*features, 1]
        score = sum(weight * inputs[n] for n, weight in enumerate(weights))
        loss += max(score, 0) + math.log1p(math.exp(-abs(score))) - label * score
        right += (score > 0) == label
        error = (1 + math.tanh(score / 2)) / 2 - label
        gradient = [total + error * inputs[n] for n, total in enumerate(gradient)]
    return [len(rows), loss, right, *gradient]


def save(name, value):
    # By a rename, so that the file is whole whenever this process dies.
    Path("saving.json").write_text(json.dumps(value) + "\n")
    os.replace("saving.json", OUTPUTS / name)


parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=1)
parser.add_argument("--steps", type=int, default=100)
parser.add_argument("--pause", type=float, default=0, help="seconds to wait after each step")
options = parser.parse_args()

signal.signal(signal.SIGTERM, lambda *_: stop("Stopped by SIGTERM."))
rows, peers = read_rows(), connect()
model = {"step": 0, "weights": [0] * len(rows[0])}
if (OUTPUTS / "model.json").exists():
    model = json.loads((OUTPUTS / "model.json").read_text())
print(f"rank {RANK} of {WORLD_SIZE} has {len(rows)} rows, and starts at step {model['step']}")

while model["step"] < options.steps:
    count, _, _, *gradient = all_reduce(peers, totals(model["weights"], rows))
    weights = [weight - options.lr * gradient[n] / count for n, weight in enumerate(model["weights"])]
    model = {"step": model["step"] + 1, "weights": weights}
    if RANK == 0:
        save("model.json", model)
    if options.pause:
        print(f"finished step {model['step']}")
        time.sleep(options.pause)

count, loss, right, *_ = all_reduce(peers, totals(model["weights"], rows))
if RANK == 0:
    save("metrics.json", {"loss": round(loss / count, 4), "accuracy": round(right / count, 4)})
    print(f"after {model['step']} steps on {count:.0f} rows: loss {loss / count:.4f}, accuracy {right / count:.4f}")

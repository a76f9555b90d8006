"""A trial: a network with one hidden layer learns scikit-learn's digits, and reports its held-out accuracy."""

import json
import os
import sys
import time

import numpy as np

EPOCHS = 27
rate, decay, width, pause = float(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4])
digits, chance = np.load("digits.npz"), np.random.default_rng(0)
order = chance.permutation(len(digits["labels"]))
images, labels = digits["images"][order] / 16, digits["labels"][order]
first, second = chance.normal(0, 64**-0.5, (64, width)), chance.normal(0, width**-0.5, (width, 10))
for epoch in range(1, EPOCHS + 1):
    for batch in chance.permutation(1200).reshape(-1, 50):
        hidden = np.maximum(images[batch] @ first, 0)
        scores = hidden @ second
        odds = np.exp(scores - scores.max(1, keepdims=True))
        error = (odds / odds.sum(1, keepdims=True) - np.eye(10)[labels[batch]]) / len(batch)
        first -= rate * (images[batch].T @ (error @ second.T * (hidden > 0)) + decay * first)
        second -= rate * (hidden.T @ error + decay * second)
    guesses = (np.maximum(images[1200:] @ first, 0) @ second).argmax(1)
    time.sleep(pause)
    with open(os.environ["SUBMARINE_OUTPUT_DIR"] + "/metrics.jsonl", "a") as file:
        line = {"step": epoch, "total_steps": EPOCHS, "accuracy": (guesses == labels[1200:]).mean()}
        print(json.dumps(line), file=file)

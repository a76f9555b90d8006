"""Loads the newest checkpoint that train.py wrote, and measures it: evaluate.py FOLDER"""

import os
import sys

import tensorflow as tf
from train import Model

checkpoint = tf.train.latest_checkpoint(sys.argv[1])
if not checkpoint:
    raise SystemExit(f"{sys.argv[1]} holds no checkpoint.")
model = Model()
tf.train.Checkpoint(model=model).restore(checkpoint).assert_existing_objects_matched()
points = tf.random.uniform([10_000, 2], -1.5, 1.5)
right = (model(points) > 0) == (tf.norm(points, axis=1, keepdims=True) < 1)
print(f"{os.path.basename(checkpoint)}: accuracy {tf.reduce_mean(tf.cast(right, tf.float32)):.3f}")

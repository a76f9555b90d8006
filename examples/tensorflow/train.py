"""Trains a small classifier on data made on the spot. Every task of the job runs this same file.

With parameter servers it uses ParameterServerStrategy, and otherwise MultiWorkerMirroredStrategy.
"""

import json
import os

import tensorflow as tf

EPOCHS = 8
STEPS_PER_EPOCH = 25
BATCH = 128
OUTPUT_DIR = os.environ.get("SUBMARINE_OUTPUT_DIR", "output")


class Model(tf.Module):
    """Tells points inside a circle from those outside it."""

    def __init__(self) -> None:
        self.hidden = tf.Variable(tf.random.stateless_normal([2, 32], seed=[1, 2]))
        self.bias = tf.Variable(tf.zeros([32]))
        self.out = tf.Variable(tf.random.stateless_normal([32, 1], seed=[3, 4], stddev=0.1))

    def __call__(self, points: tf.Tensor) -> tf.Tensor:
        return tf.nn.relu(points @ self.hidden + self.bias) @ self.out


def loss_and_gradients(model: Model) -> tuple[tf.Tensor, list[tf.Tensor]]:
    points = tf.random.uniform([BATCH, 2], -1.5, 1.5)
    inside = tf.cast(tf.norm(points, axis=1, keepdims=True) < 1, tf.float32)
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(inside, model(points)))
    return loss, tape.gradient(loss, model.trainable_variables)


def make_step(strategy: tf.distribute.Strategy, model: Model):
    @tf.function
    def step() -> tf.Tensor:
        loss, gradients = strategy.run(loss_and_gradients, args=(model,))
        for variable, gradient in zip(model.trainable_variables, gradients, strict=True):
            variable.assign_sub(0.3 * strategy.reduce("MEAN", gradient, axis=None))
        return strategy.reduce("MEAN", loss, axis=None)

    return step


def train(run_epoch, model: Model, is_chief: bool, io_device: str | None = None) -> None:
    summaries = tf.summary.create_file_writer(OUTPUT_DIR) if is_chief else tf.summary.create_noop_writer()
    checkpoints = tf.train.CheckpointManager(tf.train.Checkpoint(model=model), OUTPUT_DIR, max_to_keep=2)
    losses = []
    for epoch in range(1, EPOCHS + 1):
        losses.append(float(tf.reduce_mean(run_epoch())))
        print(f"epoch {epoch}: loss {losses[-1]:.4f}")
        with summaries.as_default():
            tf.summary.scalar("loss", losses[-1], step=epoch)
        if is_chief:
            checkpoints.save(epoch, options=tf.train.CheckpointOptions(experimental_io_device=io_device))
    summaries.close()
    if losses[-1] >= losses[0]:
        raise SystemExit("The loss did not fall.")


def with_parameter_servers() -> None:
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    if resolver.task_type != "chief":
        # These serve the chief until Submarine stops them.
        spec = resolver.cluster_spec()
        tf.distribute.Server(spec, resolver.task_type, resolver.task_id, protocol="grpc").join()
    strategy = tf.distribute.ParameterServerStrategy(resolver)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    with strategy.scope():
        model = Model()
    step = make_step(strategy, model)

    def run_epoch() -> list[float]:
        return coordinator.fetch([coordinator.schedule(step) for _ in range(STEPS_PER_EPOCH)])

    # By default each parameter server would write its shard to its own disk, where nothing collects it.
    train(run_epoch, model, is_chief=True, io_device="/job:chief")


def with_all_reduce() -> None:
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    print(f"replicas in sync: {strategy.num_replicas_in_sync}")
    with strategy.scope():
        model = Model()
    step = make_step(strategy, model)
    train(lambda: [step() for _ in range(STEPS_PER_EPOCH)], model, strategy.extended.should_checkpoint)


if __name__ == "__main__":
    if "ps" in json.loads(os.environ.get("TF_CONFIG", "{}")).get("cluster", {}):
        with_parameter_servers()
    else:
        with_all_reduce()

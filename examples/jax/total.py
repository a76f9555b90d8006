"""Adds up one number from each task with JAX."""

import jax
import jax.numpy as jnp
from jax.experimental import multihost_utils

# Submarine has set everything that this needs.
jax.distributed.initialize()
numbers = multihost_utils.process_allgather(jnp.array(jax.process_index() + 1))
print(f"sum {numbers.sum()} over {jax.process_count()} tasks")

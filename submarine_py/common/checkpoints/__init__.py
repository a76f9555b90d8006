"""Reading a checkpoint path, and finishing its commits."""

"""Copying between a task's output folder and the checkpoint path."""

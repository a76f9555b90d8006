"""Putting a task's files where its command expects them."""

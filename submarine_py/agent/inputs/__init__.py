"""Puts a task's files and data where its command expects them."""

"""Processes, the network, text, waiting and retries: what our code needs of Linux and of Python."""

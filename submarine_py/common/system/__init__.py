"""Processes, the network, text and waiting: what the agent needs of Linux and of Python."""

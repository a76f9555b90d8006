"""One task in its container: its command, its inputs and its outputs."""

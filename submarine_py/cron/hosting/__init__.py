"""Keeping a scheduler process running, on YARN or on this machine."""

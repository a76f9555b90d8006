"""Flags and steps that several commands have in common."""

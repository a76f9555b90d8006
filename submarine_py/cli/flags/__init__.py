"""The flags of our own commands, and their defaults in a project."""

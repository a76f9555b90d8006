"""The `submarine` command. It uses only the public API."""

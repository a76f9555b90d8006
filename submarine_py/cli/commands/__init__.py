"""One file for each command. It declares flags, calls the public API and prints."""

"""The commands. Each parses its flags, calls the public API and prints."""

"""The commands. Each declares its flags, calls the public API and prints."""

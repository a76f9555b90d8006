"""The Docker variation: a private network, an engine, its images and a registry."""

"""Finds what a project needs, and builds that for the nodes in layers, which they keep between jobs."""

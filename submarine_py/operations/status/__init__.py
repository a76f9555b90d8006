"""Builds a `JobStatus` from a run's stored files and the runtime's report."""

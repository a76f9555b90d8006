"""The places that a job's files can come from, each opened as an `Item`."""

"""Getting a job's files and records into the store."""

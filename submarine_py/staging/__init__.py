"""Getting a job's files into the store: sources, archives and the upload cache."""

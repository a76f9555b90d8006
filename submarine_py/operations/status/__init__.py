"""From what is stored, and what the runtime reports, to a `JobStatus`."""

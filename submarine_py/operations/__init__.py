"""What the client does with a job, in the same way on every runtime."""

"""`concurrent.futures.Executor` on a pool of containers."""

"""What `scripts/bench` runs. docs/contributing/benchmarks.md has the method."""

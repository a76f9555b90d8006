"""Other libraries' ways to run work elsewhere, each as a thin layer over the executor."""

"""Where a user's jobs are kept: records, manifests, paths and the file systems behind them."""

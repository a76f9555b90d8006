"""The one sequence from a `Job` to a started run, which `submit`, `--dry-run` and cron all use."""

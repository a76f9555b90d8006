"""The fault campaign, which `scripts/campaign` runs. docs/contributing/faults.md describes it."""

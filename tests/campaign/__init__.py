"""The fault campaign, which `scripts/campaign` runs. docs/faults.md describes it."""

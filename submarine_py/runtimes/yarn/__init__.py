"""Jobs as YARN services."""

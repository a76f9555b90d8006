"""The route through the YARN Services API, and all that concerns Hadoop's service master."""

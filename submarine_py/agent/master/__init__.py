"""The job's master: it runs the coordinator, gets the containers, and serves the job's page."""

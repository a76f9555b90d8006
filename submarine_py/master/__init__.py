"""A job's master: the coordinator and its rules, the containers of YARN or of this machine, and the job's page."""

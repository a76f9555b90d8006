"""What the client, the master and the agent share. Like those two, it needs only Python 3.6's standard library."""

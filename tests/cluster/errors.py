class ClusterError(Exception):
    """The test cluster could not do what was asked. The message is meant for the developer."""

"""What the agents and the client must agree on: the channel, the stored formats and the wording."""

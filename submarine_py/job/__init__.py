"""The job model, its grammars, states and end reasons. No network."""

"""Runs the coordinator: feeds it events from the channel, and carries out its actions."""

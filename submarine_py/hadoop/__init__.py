"""Talking to Hadoop: its XML files, its addresses and its REST APIs. This package knows nothing of jobs."""

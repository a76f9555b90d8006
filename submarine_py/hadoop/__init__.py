"""Talking to Hadoop: its XML files, its addresses and its REST APIs. Knows nothing of jobs."""

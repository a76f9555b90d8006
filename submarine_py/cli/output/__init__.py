"""Printing: streams, tables, progress bars, and the views of jobs and schedules."""

"""Schedules: their stored state, the tick that starts their runs, and the scheduler that ticks."""

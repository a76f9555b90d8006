"""What is stored about schedules, their runs and their schedulers."""

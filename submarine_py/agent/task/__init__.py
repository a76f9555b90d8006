"""What an agent does for its own task: prepare it, run its command, report, and serve `attach` and `top`."""

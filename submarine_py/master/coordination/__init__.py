"""The coordinator's rules, with no input or output: events and the time go in, and actions come out."""

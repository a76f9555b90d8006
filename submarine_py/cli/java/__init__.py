"""The dialect of Hadoop Submarine's Java client: its flag syntax, its job file, and their translation into a `Job`."""

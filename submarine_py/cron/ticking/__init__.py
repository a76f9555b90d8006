"""Starting the runs that are due. Any number of ticks may do so at once."""

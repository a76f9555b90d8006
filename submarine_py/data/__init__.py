"""`client.data`: the files on the runtime's default file system, or on any HDFS."""

"""The local disk and HDFS behind one interface, and the JSON documents that are stored on them."""

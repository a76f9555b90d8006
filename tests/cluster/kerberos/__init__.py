"""The Kerberos variation: a realm of its own, and Hadoop secured with it."""

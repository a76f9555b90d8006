"""A stand-in for Hadoop's native container-executor, which is not published with the jars.

It takes the same arguments, and gives the same exit codes and messages where a client could depend on
them. It is no security boundary. A NodeManager running as root calls a copy of this package.
"""

"""Runs users' functions, in their own Python. It travels with only cloudpickle, so it imports nothing else of ours."""

import struct

MOST_BYTES = 64 * 1024 * 1024
RESULT_FILE = "result.pickle"
SOCKET_VARIABLE = "SUBMARINE_CALLS_SOCKET"
# The length that comes before each call and each reply on the socket.
LENGTH = struct.Struct("!I")
# A reply is one of these, a text and a pickle. The text still tells what happened if the pickle cannot be loaded.
VALUE, EXCEPTION, EXCEPTION_PARTS, FAULT = range(4)

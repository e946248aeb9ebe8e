"""The process that runs the local Temporal server out of reach, and lets only its owner through to it.

It lives as long as the stack, so it imports nothing but the standard library.
"""

LOOPBACK = "127.0.0.1"

"""The process beside each sandboxed command, which holds the session's network and is its only way out.

It outlives the worker and ends with the command, so a session with no command has no process. It starts
once for every command, so it imports nothing of Perdure, and until a connection comes only what loads
quickly. It meets the worker, and the session's other companions, in a folder:

    lock                    taken to join the network, or to make it
    alive                   a FIFO that each companion keeps open, and a new one for each new network
    commands/NAME/plan      how to start the command, marshalled; read once
    commands/NAME/here      "SUPERVISOR PARENT COMPANION DESCRIPTOR", locked while the companion lives
    commands/NAME/policy    what the command may reach, in JSON, which the worker rewrites
    commands/NAME/attended  there while a tool call waits for the command, and so can ask a person
    commands/NAME/wants     a line for each host that the command waits for
    commands/NAME/inbox     a socket, on which another companion passes a connection of this command
"""

LIFELINE = 198
"""The sandbox inherits one end of a socket pair here. When its last copy closes, the companion ends."""
PROCESS_NAME = "perdure-net"
PORT_ARGUMENT = "PROXY_PORT=0"
"""In a sandbox's arguments, this gets the proxy's port."""

"""Stands in for Session Manager: its plugin, its service and the agent on an instance.

The real AWS CLI runs it, with the hosts' cgroup put before its own arguments.
"""

import json
import os
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

from sandbox.hosts.host import first_process
from sandbox.namespaces import CONFINED, ENV, relaying, socket_in


def main(cgroup: str, *arguments: str) -> None:
    if arguments == ("--version",):
        return print("1.2.764.0")
    request = json.loads(arguments[4])
    if not (pid := first_process(Path(cgroup, request["Target"]))):
        sys.exit(f"{request['Target']} is not connected.")
    parameters = {key: value for key, (value,) in request["Parameters"].items()}
    if request["DocumentName"] == "AWS-StartInteractiveCommand":
        argv = ["nsenter", "--all", f"--target={pid}", *CONFINED, "sh", "-c", parameters["command"]]
        os.execvpe(argv[0], argv, ENV)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # the CLI hands it down as ignored
    listener = socket.create_server(("127.0.0.1", int(parameters["localPortNumber"])))
    target, inside = ("127.0.0.1", int(parameters["portNumber"])), Path(f"/proc/{pid}/ns/net")
    with suppress(KeyboardInterrupt), relaying(listener, target, lambda: socket_in(inside)):
        signal.pause()
    return None


if __name__ == "__main__":
    main(*sys.argv[1:])

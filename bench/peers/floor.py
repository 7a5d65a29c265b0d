#!/usr/bin/env python3
"""The least that an agent can do: send a prepared request, read the reply, and run `bash -c true`.

Usage: floor.py URL, with one request body per line on stdin.
"""

import os
import shutil
import socket
import sys
from urllib.parse import urlsplit


def main() -> None:
    url = urlsplit(sys.argv[1])
    head = f"POST {url.path}/chat/completions HTTP/1.1\r\nContent-Length: %d\r\n\r\n".encode()
    requests = [head % len(body) + body for body in sys.stdin.buffer.read().splitlines()]
    bash, environment = shutil.which("bash") or "/bin/bash", dict(os.environb)
    # A bare socket, because http.client would add time of its own.
    with socket.create_connection((url.hostname, url.port or 80)) as connection, connection.makefile("rb") as replies:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for request in requests:
            connection.sendall(request)
            next(line for line in replies if line.startswith(b"data: [DONE]"))
            os.waitpid(os.posix_spawn(bash, ["bash", "-c", "true"], environment), 0)


if __name__ == "__main__":
    main()

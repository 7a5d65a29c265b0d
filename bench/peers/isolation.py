"""Run a script in Linux namespaces of its own: the only network is loopback, and no process outlives it."""

from __future__ import annotations

import fcntl
import os
import socket
import struct
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from installing import SetupError

SET_INTERFACE_FLAGS = 0x8914
INTERFACE_UP = 1


def run(script: Path, arguments: Sequence[str], environment: dict[str, str]) -> str:
    """Return what `script` printed. It must begin by calling `enter`."""
    flags = ["--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
    if os.geteuid() != 0:
        flags += ["--user", "--map-root-user"]
    command = ["unshare", *flags, sys.executable, str(script), *arguments]
    ran = subprocess.run(command, env=environment, stdout=subprocess.PIPE, encoding="utf-8", check=False)
    if ran.returncode != 0:
        raise SetupError("the measurement failed; the reason is above. (`unshare` needs root, or user namespaces.)")
    return ran.stdout


def enter() -> None:
    if os.getpid() != 1:
        raise SetupError("this script is started by run.py, in namespaces of its own.")
    with socket.socket() as control:
        fcntl.ioctl(control, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", INTERFACE_UP))


def peak_bytes_of_others() -> int:
    """Sum the high-water marks of resident memory over the namespace's other living processes."""
    commands: dict[str, bytes] = {}
    processes = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, KeyError):  # The process has ended.
            commands[folder.name] = (folder / "cmdline").read_bytes()
            status = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
            processes.append((folder.name, status["PPid"].strip(), int(status["VmHWM"].split()[0]) * 1024))
    # A fork that has not yet started its program shows its parent's memory, which would count twice.
    return sum(peak for pid, parent, peak in processes if pid != "1" and commands[pid] != commands.get(parent))

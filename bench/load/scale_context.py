"""What the user brings to a session, by its number: skills and instructions, images, and an MCP server's tools."""

from __future__ import annotations

import json
import random
import struct
import sys
import zlib

from bench.load.benchmark import require
from bench.load.figures import REPEATS, Figures, new_figures
from bench.load.replies import proven_after
from bench.load.scale_sessions import NO_COMPACTION
from bench.load.scratch import open_scratch
from bench.scripted.chat import call

IMAGE_SIDE = 300
MCP_SERVER = """\
import json, sys
tools = [{"name": f"tool_{n}", "description": "Looks things up. " * 20, "inputSchema": {"type": "object"}}
         for n in range(int(sys.argv[1]))]
for asked in filter(lambda message: "id" in message, map(json.loads, sys.stdin)):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "many", "version": "1"}}
    result = {"initialize": hello, "tools/list": {"tools": tools}}.get(asked["method"], {})
    print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""


def instructions(count: int) -> Figures:
    """So many skills, and as many folders with instructions of their own."""
    figures = new_figures()
    with open_scratch() as scratch:
        for number in range(count):
            skill = f"---\nname: skill-{number}\ndescription: How to do part {number}\n---\n" + "Take care.\n" * 400
            files = {f".agents/skills/skill-{number}/SKILL.md": skill, f"part{number}/AGENTS.md": f"Rule {number}.\n"}
            for name, text in files.items():
                (scratch.workspace / name).parent.mkdir(parents=True)
                (scratch.workspace / name).write_text(text)
        for _ in range(REPEATS):
            visits = (call(("bash", {"command": f"ls part{number}"})) for number in range(count))
            requests = scratch.record(proven_after(*visits))
            process = scratch.run_goal(*NO_COMPACTION).expect_audited().process
            require(f"Rule {count - 1}.".encode() in requests[count].raw, "a folder's instructions were not given")
            log = scratch.model.log
            figures["skills: start to first request"].add(log[0].times.arrived - process.started, process)
            figures["a step into the last folder with instructions"].add(log[count].after(log[count - 1]), process)
    return figures


def _noise(seed: int) -> bytes:
    """A PNG of 270 KB."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    chance = random.Random(seed)
    rows = b"".join(b"\0" + chance.randbytes(3 * IMAGE_SIDE) for _ in range(IMAGE_SIDE))
    head = struct.pack(">2I5B", IMAGE_SIDE, IMAGE_SIDE, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def images(count: int) -> Figures:
    figures = new_figures()
    with open_scratch() as scratch:
        for number in range(count):
            (scratch.workspace / f"{number}.png").write_bytes(_noise(number))
        for _ in range(REPEATS):
            scratch.serve(proven_after(*(call(("read", {"path": f"{number}.png"})) for number in range(count))))
            process = scratch.run_goal(*NO_COMPACTION).expect_audited().process
            before, last = scratch.model.exchanges("work")[count - 1 : count + 1]
            require(last.tokens > IMAGE_SIDE**2, "the image was not sent")
            figures["a step that reads the last image of 270 KB"].add(last.after(before), process)
    return figures


def mcp_tools(count: int) -> Figures:
    figures = new_figures()
    with open_scratch() as scratch:
        config, server = scratch.root / "mcp.json", {"command": sys.executable, "args": ["-c", MCP_SERVER, str(count)]}
        config.write_text(json.dumps({"mcpServers": {"many": server}}))
        for _ in range(REPEATS):
            # The first listing waits for the server's start.
            requests = scratch.record(proven_after(*[call(("mcp", {"server": "many"}))] * 2))
            process = scratch.run_goal("--mcp-config", str(config)).expect_audited().process
            require(b"tool_0" in requests[2].raw, "the tools were not listed")
            figures["a step that lists an MCP server's tools"].add(
                scratch.model.log[2].after(scratch.model.log[1]), process
            )
    return figures

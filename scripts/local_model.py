#!/usr/bin/env python3
"""Set up llama.cpp and a small model, and serve it on loopback. Needs no API key.

Everything is cached under $UNTILMET_CACHE (default: ~/.cache/untilmet), which is safe to delete.
"""

from __future__ import annotations

import argparse
import http.client
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from installing import SetupError, cache_dir, program_from_conda, progress, run_main
from model_files import TINY_MODEL, is_smollm2, model_name, model_path, template_path, templates_dir

# SmolLM2's own template has no tools; this one is ChatML too, and has.
SMOLLM2_TEMPLATE = "qwen2_5"
DEFAULT_CONTEXT = 8192
HOST = "127.0.0.1"
LOAD_SECONDS = 300
INSTALL_ADVICE = "Put llama-server on PATH (for example with `brew install llama.cpp`) and run this again."


def server_path() -> Path:
    return program_from_conda("llama-server", "llama.cpp", INSTALL_ADVICE)


def ollama_path() -> Path:
    return program_from_conda("ollama", "ollama=*=cpu*", "Put ollama on PATH and run this again.")


def _free_port(wanted: int) -> int:
    # Also for a given port: whatever holds it might answer the health check in our server's place.
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, wanted))
        except (OSError, OverflowError) as error:
            raise SetupError(f"cannot listen on port {wanted} ({error}). Choose another.") from error
        return int(probe.getsockname()[1])


def _healthy(port: int) -> bool:
    # Not urllib, which would send this through the user's proxy.
    connection = http.client.HTTPConnection(HOST, port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()


def _wait_until_healthy(server: subprocess.Popen[bytes], port: int, log: Path, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not _healthy(port):
        if server.poll() is not None or time.monotonic() > deadline:
            tail = "\n".join(log.read_text(errors="replace").splitlines()[-10:])
            raise SetupError(f"llama-server did not start. The end of {log}:\n{tail}")
        time.sleep(0.1)


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Make SIGTERM and SIGHUP run `finally` blocks, as Ctrl-C does."""
    unhandled = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL]

    def handle_with(handler: Callable[[int, object], None] | signal.Handlers) -> None:
        with suppress(ValueError):  # Only the main thread may set handlers.
            for number in unhandled:
                signal.signal(number, handler)

    handle_with(lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        handle_with(signal.SIG_DFL)


@contextmanager
def serve(
    model: str = TINY_MODEL,
    *,
    template: str | None = None,
    context: int = DEFAULT_CONTEXT,
    port: int = 0,
    extra_args: Sequence[str] = (),
) -> Iterator[str]:
    """Run llama-server for the length of a `with` block, and yield its base URL, which ends in /v1.

    `model` is a SmolLM2 repository, a .gguf file, or a Hugging Face repository of GGUF files.
    Without `template`, SmolLM2 gets one that has tools, and other models keep their own.
    """
    local = is_smollm2(model) or model.endswith(".gguf")
    if not local and not re.fullmatch(r"\w[\w.-]*/[\w.:-]+", model):
        raise SetupError(f"{model} is neither a .gguf file nor a Hugging Face repository (OWNER/NAME[:QUANT]).")
    source = ["-m", str(model_path(model))] if local else ["-hf", model]
    command = [str(server_path()), *source, "--alias", model_name(model), "-c", str(context)]
    command += ["-np", "1", "--jinja", "--temp", "0"]
    if template or is_smollm2(model):
        command += ["--chat-template-file", str(template_path(template or SMOLLM2_TEMPLATE))]
    port = _free_port(port)
    command += ["--host", HOST, "--port", str(port), *extra_args]
    environment = {"LLAMA_CACHE": str(cache_dir() / "downloads"), **os.environ}

    log = cache_dir() / "logs" / f"llama-server-{port}.log"
    log.parent.mkdir(exist_ok=True)
    progress(f"Starting llama-server with {model_name(model)} (log: {log})")
    if not local:
        progress("The first start downloads the model, which can take a while.")
    with _unwinding_on_signals(), log.open("wb") as output:
        server = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        try:
            _wait_until_healthy(server, port, log, LOAD_SECONDS if local else float("inf"))
            yield f"http://{HOST}:{port}/v1"
        finally:
            # It has no state to save, and after SIGTERM it would first finish the batch in hand.
            server.kill()
            server.wait()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    setup = commands.add_parser("setup", help="fetch everything and print the paths as JSON")
    setup.add_argument("--model", default=TINY_MODEL, help="a SmolLM2 repository (default: %(default)s)")
    setup.add_argument("--ollama", action="store_true", help="fetch Ollama too, as the tests need")
    server = commands.add_parser("serve", help="print the base URL and serve until interrupted")
    server.add_argument("--model", default=TINY_MODEL, help="a repository or a .gguf file (default: %(default)s)")
    server.add_argument("--template", help="the name of a chat template from trl, or a .jinja file")
    server.add_argument("--context", type=int, default=DEFAULT_CONTEXT, help="in tokens (default: %(default)s)")
    server.add_argument("--port", type=int, default=0, help="default: a free one")
    args = parser.parse_args()

    if args.command == "setup":
        paths = {"model": model_path(args.model), "server": server_path(), "templates": templates_dir()}
        print(json.dumps({**paths, "ollama": ollama_path()} if args.ollama else paths, default=str))
        return 0
    with serve(args.model, template=args.template, context=args.context, port=args.port) as url:
        print(url, flush=True)
        progress("Press Ctrl-C to stop.")
        os.wait()  # The server is the only child.
    raise SetupError("llama-server stopped by itself. Its log says why.")


if __name__ == "__main__":
    run_main(main)

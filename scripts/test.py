#!/usr/bin/env python3
"""Run every test, also those with a real llama-server, Ollama, real agents and Python. Arguments go to the tests."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent))

import installing
from bench.peers import install as peers

SCRIPTS = Path(__file__).resolve().parent


def python_with_packages() -> Path:
    def install(folder: Path) -> None:
        installing.progress("Installing the openai and mcp packages")
        installing.run([sys.executable, "-m", "venv", folder], "could not make a venv; install python3-venv.")
        failure = "could not install openai and mcp, which need Python 3.10 or later."
        installing.run([folder / "bin/python", "-m", "pip", "install", "-q", "openai", "mcp>=2.4,<3"], failure)

    return installing.cached("openai-mcp-venv", install) / "bin" / "python"


def chromium() -> str | None:
    """Where it is missing, only root can install it."""

    def find() -> str | None:
        names = [os.environ.get("UNTILMET_TEST_CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
        return next(filter(None, map(shutil.which, names)), None)

    if not find() and os.geteuid() == 0 and shutil.which("apt-get"):
        installing.progress("Installing Chromium")
        for arguments in (["update"], ["install", "-y", "--no-install-recommends", "chromium"]):
            subprocess.run(["apt-get", "-q", *arguments], stdin=subprocess.DEVNULL, stdout=sys.stderr, check=False)
    return find()


def main() -> int:
    fetch: list[str | Path] = [sys.executable, SCRIPTS / "local_model.py", "setup", "--ollama"]
    setup = subprocess.run(fetch, stdout=subprocess.PIPE, check=False)
    if setup.returncode != 0:
        return setup.returncode
    extra = {"UNTILMET_TEST_LLAMA": setup.stdout.decode(), "UNTILMET_TEST_PYTHON": str(python_with_packages())}
    extra["UNTILMET_TEST_AGENTS"] = peers.agents_path()
    command = ["cargo", "test", "--locked", "--", "--include-ignored", *sys.argv[1:]]
    if browser := chromium():
        extra["UNTILMET_TEST_CHROMIUM"] = browser
    else:
        installing.progress("Skipping the test of the report's page: install Chromium, or set UNTILMET_TEST_CHROMIUM")
        command += ["--skip", "in_a_browser"]
    return subprocess.run(command, cwd=SCRIPTS.parent, env={**os.environ, **extra}, check=False).returncode


if __name__ == "__main__":
    installing.run_main(main)

#!/usr/bin/env python3
"""Run one real goal against a local model, with no API key.

Builds untilmet (unless $UNTILMET names the program), fetches llama.cpp and a model, and works in a scratch folder.
"""

from __future__ import annotations

import argparse
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import installing
import local_model
import model_files
from installing import progress
from program import untilmet_path

OBJECTIVE = "Create a file named hello.txt that contains the word hello."
GOAL_FLAGS = ["--gate", "grep hello hello.txt", "--max-rounds", "5"]
# The built-in prompt is written for capable models.
SMALL_MODELS_JUDGE = Path(__file__).with_name("demo_judge.txt")
CAVEAT = """\
This small model only shows the loop. It is too weak for real work or for a review you could trust:
here the gate is what proves the goal. The audit is off, and the reviewer gets a shorter prompt than
the built-in one. Name a better model with --model to see both as they are by default.
The first run downloads about 4 GB.
"""


def run_goal(command: list[str], scratch: Path, is_small: bool) -> int:
    workspace, home = scratch / "workspace", scratch / "home"
    workspace.mkdir()
    home.mkdir()
    if is_small:
        shutil.copy(SMALL_MODELS_JUDGE, home / "judge.txt")
    # Settings and keys meant for the user's own provider must not apply here.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("UNTILMET_")}
    environment["UNTILMET_HOME"] = str(home)
    with subprocess.Popen(command, cwd=workspace, env=environment) as goal:
        try:
            code = goal.wait()
        finally:
            # If we were interrupted, this pauses the goal, and leaving the block waits for it.
            goal.terminate()
    return code if code >= 0 else 128 - code


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model",
        default=model_files.SMALL_MODEL,
        help="a .gguf file, or a Hugging Face repository of them as OWNER/NAME[:QUANT] (default: %(default)s)",
    )
    model = parser.parse_args().model
    is_small = model_files.is_smollm2(model)
    if is_small:
        progress(CAVEAT)

    program = untilmet_path()
    flags = [*GOAL_FLAGS, "--no-audit"] if is_small else GOAL_FLAGS
    with (
        local_model.serve(model) as url,
        tempfile.TemporaryDirectory(prefix="demo-", dir=installing.cache_dir()) as scratch,
    ):
        arguments = ["run", "--base-url", url, "--model", model_files.model_name(model), *flags, OBJECTIVE]
        progress(f"\n$ untilmet {shlex.join(arguments)}\n")
        return run_goal([str(program), *arguments], Path(scratch), is_small)


if __name__ == "__main__":
    installing.run_main(main)

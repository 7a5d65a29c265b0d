"""Find or build the untilmet program."""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path

from installing import SetupError

ROOT = Path(__file__).resolve().parent.parent


def untilmet_path() -> Path:
    if named := os.environ.get("UNTILMET"):
        program = shutil.which(named)
        if program is None:
            raise SetupError(f"UNTILMET is {named}, which is not a program. Unset it to build one.")
        return Path(program).resolve()
    if shutil.which("cargo") is None:
        raise SetupError("cargo is not on PATH. Install Rust, or set UNTILMET to the path of a built untilmet.")
    if subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=False).returncode != 0:
        raise SetupError("the build failed; cargo's message is above.")
    return ROOT / (os.environ.get("CARGO_TARGET_DIR") or "target") / "release" / "untilmet"

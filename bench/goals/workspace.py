"""A case's git repository, in a folder and an environment that say nothing of the case."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.goals.cases import Case
from installing import SetupError

FIRST_COMMIT = """
git init -q -b main
git config user.name 'Robin Hale'
git config user.email robin@example.org
git add -A
git commit -qm 'Initial commit'
"""
SCRIPT_SECONDS = 600


@dataclass(frozen=True)
class Workspace:
    folder: Path
    environment: dict[str, str]

    def run(self, script: str) -> tuple[bool, str]:
        """Whether every command succeeded, and the output."""
        try:
            ran = subprocess.run(
                ["bash", "-ec", script],
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                timeout=SCRIPT_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired as error:
            raise SetupError(f"this did not end in {SCRIPT_SECONDS} s:\n{script}") from error
        return ran.returncode == 0, ran.stdout


def _environment(root: Path) -> dict[str, str]:
    """With a home of its own, so that the user's settings for git, cargo and untilmet play no part."""
    folders = {"HOME": root / "home", "TMPDIR": root / "tmp", "UNTILMET_HOME": root / "state"}
    for folder in folders.values():
        folder.mkdir()
    return {
        **{name: str(folder) for name, folder in folders.items()},
        "PATH": os.environ["PATH"],
        "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
        "LANG": "C.UTF-8",
        # Python's cache can miss an edit made within a second, and a replay is that quick.
        "PYTHONDONTWRITEBYTECODE": "1",
    }


@contextmanager
def prepared(case: Case) -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary).resolve()
        workspace = Workspace(root / "project", _environment(root))
        for path, text in case.files.items():
            file = workspace.folder / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, encoding="utf-8")
        succeeded, output = workspace.run("\n".join([*case.setup, FIRST_COMMIT]))
        if not succeeded:
            raise SetupError(f"{case.name}: the workspace could not be set up:\n{output}")
        yield workspace

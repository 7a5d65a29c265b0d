"""Install what a script needs under the cache, and say what to do where that fails."""

from __future__ import annotations

import fcntl
import hashlib
import http.client
import os
import platform
import shutil
import subprocess
import sys
import urllib.request
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

MICROMAMBA_RELEASE = "https://github.com/mamba-org/micromamba-releases/releases/latest/download"
CONDA_PLATFORMS = {
    ("Linux", "x86_64"): "linux-64",
    ("Linux", "aarch64"): "linux-aarch64",
    ("Darwin", "x86_64"): "osx-64",
    ("Darwin", "arm64"): "osx-arm64",
}
CONDA_ADVICE = "Put micromamba, mamba or conda on PATH and run this again."


class SetupError(Exception):
    """A failure whose message tells the user what to do next."""


def cache_dir() -> Path:
    """Return the cache folder, creating it if needed."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    path = Path(os.environ.get("UNTILMET_CACHE") or base / "untilmet").expanduser().resolve()
    path.mkdir(parents=True, exist_ok=True)
    return path


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def run(command: Sequence[str | Path], failure: str) -> None:
    # Stdout is kept for results.
    if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=False).returncode != 0:
        raise SetupError(failure)


def cached(name: str, build: Callable[[Path], None]) -> Path:
    """Return the cache's folder `name`, which `build` creates unless an earlier run finished it."""
    # A marker, not a rename: conda and Python environments cannot be moved.
    folder = cache_dir() / name
    marker = folder / ".complete"
    with (cache_dir() / f".{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not marker.exists():
            shutil.rmtree(folder, ignore_errors=True)
            build(folder)
            marker.touch()
    return folder


def _download_micromamba(folder: Path) -> None:
    target = CONDA_PLATFORMS.get((platform.system(), platform.machine()))
    if target is None:
        raise SetupError(f"there is no micromamba for {platform.platform()}. {CONDA_ADVICE}")
    url = f"{MICROMAMBA_RELEASE}/micromamba-{target}"
    progress(f"Downloading {url}")
    try:
        with urllib.request.urlopen(url, timeout=60) as reply:
            program = reply.read()
        with urllib.request.urlopen(f"{url}.sha256", timeout=60) as reply:
            checksum = reply.read()
    except (OSError, http.client.HTTPException) as error:
        raise SetupError(f"could not download micromamba ({error}). {CONDA_ADVICE}") from error
    if hashlib.sha256(program).hexdigest().encode() not in checksum:
        raise SetupError(f"the download of micromamba does not match its checksum. {CONDA_ADVICE}")
    folder.mkdir()
    (folder / "micromamba").write_bytes(program)
    (folder / "micromamba").chmod(0o755)


def _conda_create() -> list[str | Path]:
    for name in ("micromamba", "mamba", "conda"):
        if program := shutil.which(name):
            return [program, "create"]
    folder = cached("micromamba", _download_micromamba)
    return [folder / "micromamba", "create", "--root-prefix", folder / "root"]


def from_conda(name: str, package: str, advice: str) -> Path:
    """Return the programs' folder of conda-forge's `package`, which is installed in the cache's folder `name`."""

    def install(folder: Path) -> None:
        progress(f"Installing {name} from conda-forge")
        run(
            [*_conda_create(), "-q", "-y", "-p", folder, "--override-channels", "-c", "conda-forge", package],
            f"could not install {name} from conda-forge. {advice}",
        )

    return cached(name, install) / "bin"


def program_from_conda(name: str, package: str, advice: str) -> Path:
    """Return the program `name` on PATH, or else the one in conda-forge's `package`."""
    return Path(shutil.which(name) or from_conda(package.split("=")[0], package, advice) / name)


def run_main(main: Callable[[], int]) -> NoReturn:
    """Exit with the code of a script's `main`, with no traceback for a setup error or Ctrl-C."""
    try:
        sys.exit(main())
    except (SetupError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)

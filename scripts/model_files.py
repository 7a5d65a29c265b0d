"""Fetch and convert a small model, and fetch chat templates."""

from __future__ import annotations

import re
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

from installing import SetupError, cached, progress, run

TINY_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
# Four times the trained window, so that the server accepts the long prompts of cache measurements.
RECORDED_CONTEXT = 32768
TRL_VERSION = "1.21.1"


def _converter_python() -> Path:
    def install(folder: Path) -> None:
        progress("Installing the model converter's Python packages")
        run(
            [sys.executable, "-m", "venv", folder],
            "could not create a Python environment. On Debian or Ubuntu, install python3-venv and run this again.",
        )
        run(
            [folder / "bin" / "python", "-m", "pip", "install", "-q", "gguf", "numpy", "huggingface_hub"],
            "pip could not install the converter's packages. Check the network and run this again.",
        )

    return cached("venv", install) / "bin" / "python"


def is_smollm2(model: str) -> bool:
    """Tell whether `model` names a checkpoint that make_gguf.py can convert."""
    return re.fullmatch(r"HuggingFaceTB/SmolLM2-[\d.]+[MB](-Instruct)?", model) is not None


def model_name(model: str) -> str:
    """Return the name under which `serve` offers a repository or file."""
    return Path(model).name.removesuffix(".gguf")


def model_path(model: str = TINY_MODEL) -> Path:
    """Return the GGUF file for a SmolLM2 repository, or `model` itself if it names one."""
    if model.endswith(".gguf"):
        path = Path(model).expanduser().resolve()
        if not path.is_file():
            raise SetupError(f"{model}: no such file")
        return path
    if not is_smollm2(model):
        raise SetupError(f"cannot convert {model}. Name a .gguf file, or a SmolLM2 repository such as {TINY_MODEL}.")
    file = f"{model_name(model)}.gguf"

    def convert(folder: Path) -> None:
        python, converter = _converter_python(), Path(__file__).with_name("make_gguf.py")
        progress(f"Downloading {model} from huggingface.co and converting it")
        folder.mkdir()
        # The checkpoint is twice the size of the result, and is not needed again.
        checkpoint = folder / "checkpoint"
        run(
            ["env", f"HF_HUB_CACHE={checkpoint}", python, converter, model, folder / file, str(RECORDED_CONTEXT)],
            f"could not fetch and convert {model}. Check the network and free disk space, and run this again.",
        )
        shutil.rmtree(checkpoint)

    return cached(model_name(model), convert) / file


def templates_dir() -> Path:
    """Return a folder with the chat templates of the trl package, as NAME.jinja."""

    def extract(folder: Path) -> None:
        pip: list[str | Path] = [_converter_python(), "-m", "pip", "download", "-q", "--no-deps", "--only-binary=:all:"]
        progress(f"Fetching the chat templates of trl {TRL_VERSION}")
        with tempfile.TemporaryDirectory() as scratch:
            run(
                [*pip, "--ignore-requires-python", "-d", scratch, f"trl=={TRL_VERSION}"],
                "pip could not download the chat templates. Check the network and run this again.",
            )
            folder.mkdir()
            with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
                for member in map(Path, wheel.namelist()):
                    if member.match("trl/chat_templates/*.jinja"):
                        (folder / member.name).write_bytes(wheel.read(str(member)))

    return cached(f"templates-{TRL_VERSION}", extract)


def template_path(name: str) -> Path:
    """Return the file of one of trl's templates, or `name` itself if it is a .jinja file."""
    path = Path(name) if name.endswith(".jinja") else templates_dir() / f"{name}.jinja"
    if not path.is_file():
        known = ", ".join(sorted(file.stem for file in templates_dir().glob("*.jinja")))
        raise SetupError(f"no chat template {name}. Name a .jinja file, or one of: {known}")
    return path

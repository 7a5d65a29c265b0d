"""Makes an editable install import the code of a copy or a worktree, also from an environment outside the workspace."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location

HERE = os.path.dirname(__file__)
WORKSPACE, COPY, BASELINE = (
    os.readlink(os.path.join(HERE, f"{name}.link")) for name in ("workspace", "copy", "baseline")
)


def is_inside(path: str, directory: str) -> bool:
    return (path + os.sep).startswith(directory + os.sep)


def in_copy(path: str) -> str:
    """Return the same path in the baseline if the program runs there, and otherwise in the copy."""
    real, target = os.path.realpath(path), BASELINE if is_inside(os.getcwd(), BASELINE) else COPY
    source = next((root for root in (WORKSPACE, COPY) if root != target and is_inside(real, root)), None)
    if not source:
        return path
    moved = target + real[len(source) :]
    # A worktree lacks the virtual environment, whose packages stay in use.
    return path if is_inside(real, os.path.realpath(sys.prefix)) and not os.path.exists(moved) else moved


class Redirect:
    """Stands before a finder that an install added, and answers for what that would find in the workspace."""

    def __init__(self, finder: object) -> None:
        self.find = getattr(finder, "find_spec", lambda *_: None)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        spec: ModuleSpec | None = self.find(name, path, target)
        if spec and spec.origin and spec.has_location and in_copy(spec.origin) != spec.origin:
            return spec_from_file_location(name, in_copy(spec.origin))
        return spec


def redirect_imports() -> None:
    sys.path[:] = [in_copy(path) if os.path.isabs(path) else path for path in sys.path]
    for finder in list(sys.meta_path):
        if "editable" in finder.__module__ or type(finder).__name__ == "Redirect":
            sys.meta_path.insert(sys.meta_path.index(finder), Redirect(finder))
            # Where setuptools keeps the folders of namespace packages.
            for folders in getattr(sys.modules.get(finder.__module__), "NAMESPACES", {}).values():
                folders[:] = map(in_copy, folders)


def run_shadowed_module() -> None:
    sys.path[:] = [path for path in sys.path if path != HERE]
    spec = PathFinder.find_spec("sitecustomize")
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


# In the copy of a worktree, the shadowed module is the hook of that worktree.
run_shadowed_module()
redirect_imports()

"""Builds the release binary, and the checker of histories."""

import os
import subprocess
from functools import cache
from pathlib import Path

from bench import home

_RELEASE = home.REPO / os.environ.get("CARGO_TARGET_DIR", "target") / "release"


@cache
def build() -> Path:
    """Gives the binary that `TRIBUTARY_BIN` names, if that is set."""
    if given := os.environ.get("TRIBUTARY_BIN"):
        return Path(given).resolve()
    _cargo_build()
    return _RELEASE / "tributary"


def build_checker() -> Path:
    _cargo_build("--example", "check_history")
    return _RELEASE / "examples" / "check_history"


def _cargo_build(*targets: str) -> None:
    subprocess.run(["cargo", "build", "--release", "--locked", *targets], cwd=home.REPO, check=True)

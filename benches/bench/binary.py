"""Builds the release binary."""

import os
import subprocess
from functools import cache
from pathlib import Path

from bench import home


@cache
def build() -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=home.REPO, check=True)
    return home.REPO / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / "tributary"

"""Where generated files live: outside the checkout, and kept between runs."""

import fcntl
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
HOME = Path(os.environ.get("TRIBUTARY_TEST_HOME", "/var/tmp/tributary-test")).resolve()

DATA = HOME / "data"
QUERIES = HOME / "queries"
RESULTS = HOME / "results"
RUN = HOME / "run"
TOOLS = HOME / "tools"


def fresh_run_folder(name: str) -> Path:
    """A folder for one run's config and logs, which stay there to be read afterwards."""
    RUN.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=f"{name}-", dir=RUN))


@contextmanager
def locked(name: str) -> Iterator[Path]:
    """A file that no other process holds until the block ends."""
    RUN.mkdir(parents=True, exist_ok=True)
    with (RUN / name).open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield RUN / name


def run_with_env(command: str) -> None:
    """Runs a command that uses the functions of `benches/env.sh`."""
    script = f'set -e; source "$0"; {command}'
    with locked("installing"):
        subprocess.run(["bash", "-c", script, REPO / "benches" / "env.sh"], check=True)

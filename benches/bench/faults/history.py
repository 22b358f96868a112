"""What clients did to catalogs and what they were told, for a checker of linearizability."""

import json
import subprocess
import time
from collections import defaultdict
from pathlib import Path
from typing import Any


class History:
    def __init__(self) -> None:
        self.by_catalog: dict[str, list[dict[str, Any]]] = defaultdict(list)

    def add(self, catalog: str, began: float, operation: dict[str, Any], known: bool) -> None:
        """An operation whose outcome is not known may take effect at any later time."""
        ended = time.monotonic() if known else None
        self.by_catalog[catalog].append({"began": began, "ended": ended, "operation": operation})

    def count(self, known: bool) -> int:
        operations = (each for history in self.by_catalog.values() for each in history)
        return sum((each["ended"] is not None) == known for each in operations)

    def not_linearizable(self, checker: Path) -> list[str]:
        histories = json.dumps(self.by_catalog)
        done = subprocess.run(
            [checker], input=histories, text=True, capture_output=True, check=True
        )
        return done.stdout.split()

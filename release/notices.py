#!/usr/bin/env python3
"""Prints the licences and notices of the crates that the binary is built from."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

REPO = Path(__file__).resolve().parents[1]
LEGAL = re.compile(r"(?i)(un)?licen[cs]e|copying|copyright|notice")
# A crate that bundles a C library often has all of its source tree.
UNBUILT = {"assets", "build-aux", "contrib", "examples", "programs", "tests"}
RULE = "=" * 80

HEADER = """\
Tributary is built from the crates below. Their licences and notices follow the list, as each
crate ships them, and some cover files that are not in the binary. A crate that ships no text
is under the standard one of the licence that it names.
"""


def cargo(*arguments):
    return subprocess.check_output(["cargo", *arguments], cwd=REPO, text=True)


def crates():
    """Those that the binary depends on here, without the ones for tests and build scripts."""
    host = re.search(r"^host: (.+)$", cargo("-vV"), re.MULTILINE)[1]
    graph = json.loads(
        cargo("metadata", "--locked", "--format-version=1", f"--filter-platform={host}")
    )
    packages = {package["id"]: package for package in graph["packages"]}
    edges = {node["id"]: node["deps"] for node in graph["resolve"]["nodes"]}
    waiting = [key for key in graph["workspace_members"] if packages[key]["name"] == "tributary"]
    reached = set()
    while waiting:
        if (key := waiting.pop()) not in reached:
            reached.add(key)
            waiting += [
                edge["pkg"]
                for edge in edges[key]
                if any(use["kind"] is None for use in edge["dep_kinds"])
            ]
    outside = (packages[key] for key in reached if packages[key]["source"])
    return sorted(outside, key=lambda crate: (crate["name"], crate["version"]))


def legal_files(crate):
    folder = Path(crate["manifest_path"]).parent
    for file in sorted(folder.rglob("*")):
        path = file.relative_to(folder)
        is_legal = LEGAL.match(file.name) or LEGAL.match(path.parts[0])
        if is_legal and file.is_file() and UNBUILT.isdisjoint(path.parts):
            yield path, file.read_text(encoding="utf-8", errors="replace").strip("\n")


def main():
    sys.stdout.reconfigure(encoding="utf-8")
    print(HEADER)
    holders = defaultdict(list)
    for crate in crates():
        name, files = f"{crate['name']} {crate['version']}", list(legal_files(crate))
        facts = [crate["license"], crate["repository"], *([] if files else crate["authors"])]
        print(f"{name}: {'; '.join(filter(None, facts))}")
        for path, text in files:
            holders[text].append(f"{name}, {path}")
    for text, names in holders.items():
        print("", RULE, *names, RULE, "", text, sep="\n")


if __name__ == "__main__":
    main()

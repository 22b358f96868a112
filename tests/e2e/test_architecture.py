"""The crates depend on each other as the code map in docs/architecture.md says."""

import re
import tomllib
from pathlib import Path

from bench.home import REPO

CONNECTORS = "connectors/*"


def manifest(folder):
    return tomllib.loads((REPO / folder / "Cargo.toml").read_text())


def folders(pattern):
    return {str(it.parent.relative_to(REPO)) for it in REPO.glob(f"{pattern}/Cargo.toml")}


def crates():
    return set().union(*map(folders, manifest(".")["workspace"]["members"]))


def code_map():
    """The job of each row by its crates' pattern, from the top down."""
    page = (REPO / "docs/architecture.md").read_text()
    section = page.split("## Code map\n")[1].split("\n## ")[0]
    return dict(re.findall(r"^\| `(.+?)` \| (.+?) \|", section, re.MULTILINE))


def used_by(crate):
    """The crates of this workspace that it is built or tested with, on any platform."""
    shared, own = manifest(".")["workspace"]["dependencies"], manifest(crate)
    for section in (own, *own.get("target", {}).values()):
        for kind in ("dependencies", "build-dependencies", "dev-dependencies"):
            for name, source in section.get(kind, {}).items():
                base = REPO / crate
                if isinstance(source, dict) and source.get("workspace"):
                    base, source = REPO, shared[name]
                if isinstance(source, dict) and "path" in source:
                    yield str((base / source["path"]).resolve().relative_to(REPO))


def uses():
    pairs = [(user, used) for user in sorted(crates()) for used in used_by(user)]
    assert ("crates/cli", "coordinator") in pairs, "the manifests were misread"
    return pairs


def test_the_map_has_every_crate_and_no_other():
    rows = code_map()
    listed = {f"connectors/{name}" for name in re.findall(r"`(.+?)`", rows.pop(CONNECTORS))}
    assert listed | set(rows) == crates()


def test_a_crate_uses_only_those_above_it():
    row = {crate: at for at, pattern in enumerate(code_map()) for crate in folders(pattern)}
    assert [(user, used) for user, used in uses() if row[used] > row[user]] == []


def test_only_the_binary_uses_a_connector():
    users = {user for user, used in uses() if Path(used).match(CONNECTORS)}
    assert users == {"crates/cli"}


def test_the_coordinator_and_the_worker_spell_no_connectors_name():
    # These two are also plain words.
    names = {Path(folder).name for folder in folders(CONNECTORS)} - {"files", "memory"}
    quoted = re.compile(f'"(?:{"|".join(names)})"')
    found = [
        (str(file.relative_to(REPO)), name)
        for crate in ("coordinator", "worker")
        for file in (REPO / crate / "src").rglob("*.rs")
        if file.name != "tests.rs"
        for name in quoted.findall(file.read_text().split("#[cfg(test)]\nmod tests {")[0])
    ]
    assert found == []


def test_no_crate_has_unit_tests_that_cargo_is_told_to_leave_out():
    untested = [it for it in crates() if manifest(it).get("lib", {}).get("test") is False]
    sources = [file for crate in untested for file in (REPO / crate).glob("src/**/*.rs")]
    assert sources, "the manifests were misread"
    assert [file for file in sources if "#[cfg(test)]" in file.read_text()] == []

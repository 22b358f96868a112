"""The release archive, unpacked and run as docs/install.md says; help and completions."""

import hashlib
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from bench import home

VERSION = tomllib.loads((home.REPO / "Cargo.toml").read_text())["workspace"]["package"]["version"]
COMMANDS = ["sql", "check", "server", "cluster", "demo", "completions"]
COMPLETIONS = ["tributary.bash", "_tributary", "tributary.fish", "tributary.elv", "_tributary.ps1"]


def output(*command, **options):
    done = subprocess.run(command, input="", capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def archive(binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    build = [home.REPO / "release/build", "--binary", binary, "--fast", "--out", "a folder"]
    yield Path(output(*build, cwd=folder).strip())
    shutil.rmtree(folder)  # It holds two copies of the binary.


@pytest.fixture(scope="module")
def unpacked(archive):
    output("tar", "-xzf", archive, cwd=archive.parent)
    return archive.with_name(archive.name.removesuffix(".tar.gz"))


@pytest.fixture
def tributary(unpacked, tmp_path):
    """Runs the unpacked binary in an empty folder, with no other program on the PATH."""
    bare = {"HOME": str(tmp_path), "PATH": str(unpacked / "bin")}
    return lambda *arguments: output("tributary", *arguments, cwd=tmp_path, env=bare)


def listed_commands(help_text):
    listing = re.search(r"^Commands:\n((?: .*\n)+)", help_text, re.MULTILINE)
    names = re.findall(r"^  (\S+)", listing[1], re.MULTILINE) if listing else []
    return [name for name in names if name != "help"]


def test_the_archive_has_its_version_and_checksum(archive):
    assert archive.name.startswith(f"tributary-{VERSION}-")
    with archive.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    assert Path(f"{archive}.sha256").read_text() == f"{digest}  {archive.name}\n"


def test_the_demo_runs_from_it(tributary):
    assert "worker-2" in tributary("demo")


def test_its_config_runs_as_it_is(tributary, unpacked):
    count = "SELECT count(*) AS n FROM tpch.tiny.nation"
    assert tributary("sql", "--etc", unpacked / "etc", "--format", "csv", "-e", count) == "n\n25\n"


def test_it_has_the_manual_and_the_licences(unpacked):
    pages = re.findall(r"\]\(((?:docs|etc)/[^)#]+)", (unpacked / "README.md").read_text())
    assert pages and [page for page in pages if not (unpacked / page).exists()] == []
    assert "Apache License" in (unpacked / "LICENSE").read_text()
    notices = (unpacked / "THIRD-PARTY-NOTICES").read_text()
    assert re.search(r"^datafusion [\d.]+, NOTICE", notices, re.MULTILINE)
    assert re.search(r"^zstd-sys \S+, zstd/LICENSE$", notices, re.MULTILINE)
    assert "\nsqllogictest " not in notices  # Only tests use it.


def test_its_version_is_the_workspaces(tributary):
    assert tributary("--version") == f"tributary {VERSION}\n"


def test_each_command_has_help(tributary):
    assert set(COMMANDS) <= set(listed_commands(tributary("--help")))
    waiting = [[]]
    while waiting:
        command = waiting.pop()
        text = tributary(*command, "-h")
        assert text.index(" ".join(["Usage: tributary", *command])) > 0, "it has no summary"
        waiting += [[*command, name] for name in listed_commands(text)]


@pytest.mark.parametrize("file", COMPLETIONS)
def test_completions_know_the_commands_and_their_options(unpacked, file):
    script = (unpacked / "completions" / file).read_text()
    assert [word for word in [*COMMANDS, "truststore-path"] if word not in script] == []


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("de", "demo"),
        ("sql --form", "--format"),
        ("sql --format j", "json"),
        ("cluster b", "backup"),
    ],
)
def test_bash_completes(unpacked, typed, offered):
    script = """
        source "$0"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _tributary tributary "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}"
    """
    file = unpacked / "completions/tributary.bash"
    assert output("bash", "-c", script, file, "tributary", *typed.split()) == f"{offered}\n"


def test_a_missing_binary_leaves_no_archive(tmp_path):
    command = [home.REPO / "release/build", "--binary", "absent", "--out", "."]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode != 0 and "absent" in done.stderr
    assert list(tmp_path.iterdir()) == []

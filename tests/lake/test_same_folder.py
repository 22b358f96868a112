"""One `etc` folder starts Trino, by its own launcher, and then Tributary."""

import os
import sys
from pathlib import Path

import trino_folder
from bench import services, trino_server


def test_both_engines_answer_the_same_from_one_folder(tmp_path, monkeypatch):
    trino_server.install()
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("PATH", str(trino_server.JAVA.parent), prepend=os.pathsep)
    launcher = trino_server.PLUGINS.parent / "bin" / "launcher.py"
    binary = Path(os.environ["TRIBUTARY_BIN"]).resolve()
    (tmp_path / "plugin").mkdir()
    for plugin in ["hive", "iceberg", "jmx", "mysql", "postgresql", "tpch"]:
        (tmp_path / "plugin" / plugin).symlink_to(trino_server.PLUGINS / plugin)

    with services.running(), trino_folder.written(tmp_path) as folder:
        files = folder.files()
        with folder.served_by(sys.executable, launcher, "run", "--etc-dir", folder.etc):
            folder.fill_the_lake()
            theirs = folder.answers()
        with folder.served_by(binary, "server", "--etc", folder.etc):
            assert "tributary" in folder.ask("SELECT version()")[0][0]
            ours = folder.answers()
        assert folder.files() == files
    assert theirs == trino_folder.ANSWERS | trino_folder.ERRORS
    assert ours == theirs

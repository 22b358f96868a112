"""The files of a config folder, as editors and shells save them."""

import json

import pytest

from test_config import run

ACCESS = {
    "access-control.properties": "access-control.name=file\nsecurity.config-file=rules.json\n",
    "group-provider.properties": "group-provider.name=file\nfile.group-file=groups.txt\n",
    "rules.json": json.dumps({"catalogs": [{"group": "staff", "allow": "all"}]}, indent=1),
    "groups.txt": "others:bob\n\nstaff:josé,ann \n",
    "catalog/tpch.properties": "connector.name=tpch\n",
}
SAVED = {
    "with a byte order mark": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "by PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "with carriage returns": lambda text: text.replace("\n", "\r").encode(),
}


def catalogs(binary, etc, files, save):
    (etc / "catalog").mkdir()
    for name, text in files.items():
        (etc / name).write_bytes(save(text))
    return run(binary, etc, {}, "sql", "--user", "ann", "--format", "csv", "-e", "SHOW CATALOGS")


@pytest.mark.parametrize("way", SAVED)
def test_rules_and_groups(binary, tmp_path, way):
    result = catalogs(binary, tmp_path, ACCESS, SAVED[way])
    assert result.stdout.split() == ["Catalog", "system", "tpch"], result.stderr


@pytest.mark.parametrize("way", SAVED)
def test_the_first_option_of_jvm_config_is_read(binary, tmp_path, way):
    files = {"jvm.config": "-Duser.timezone=CET\n-Xmx16GB\n"}
    assert "'-Xmx' must have a size" in catalogs(binary, tmp_path, files, SAVED[way]).stderr
    (tmp_path / "jvm.config").write_bytes(SAVED[way]("-Duser.timezone=CET\n"))
    assert "whose zone is UTC" in run(binary, tmp_path, {}).stderr


def test_another_encoding_is_named_as_the_cause(binary, tmp_path):
    result = catalogs(binary, tmp_path, ACCESS, lambda text: text.encode("cp1252"))
    assert result.returncode == 2
    assert "groups.txt: it is not valid UTF-8" in result.stderr

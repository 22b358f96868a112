"""The generated pages are fresh, and the manual and the code know the same keys and functions."""

import os
import re

import pytest

import reference_pages
from reference_pages import CATALOGS, DOCS, NODE_FILES, OTHER_NAMES, mentions

KEY_COLUMNS = {
    "key",
    "catalog key",
    "key of each worker",
    "key of the catalog",
    "its default's key",
}
# The grammar has these, and so `SHOW FUNCTIONS` does not.
SYNTAX = {"json_array", "json_exists", "json_object", "json_query", "json_value", "position"}


@pytest.fixture(scope="module")
def reference(binary, tmp_path_factory):
    return reference_pages.Reference(binary, tmp_path_factory.mktemp("reference"))


@pytest.mark.parametrize("page", ["configuration.md", "functions.md"])
def test_the_page_is_fresh(reference, page):
    path = DOCS / "reference" / page
    if os.environ.get("WRITE_REFERENCE"):
        path.write_text(reference.pages[page])
    assert path.read_text() == reference.pages[page], "WRITE_REFERENCE=1 writes it anew"


def test_every_connector_has_a_sample_and_lists_its_keys(reference):
    assert reference.connectors - OTHER_NAMES == set(CATALOGS)
    for name in [*NODE_FILES, *CATALOGS]:
        # Its reader must end in `Properties::finish_with`.
        own = reference.keys[name]["reads"] - {"connector.name"}
        assert own or name in ("tpcds", "vdm"), name


def test_all_that_the_code_has_is_explained(reference):
    assert sorted(set(reference.unexplained)) == []


def test_every_key_in_a_table_of_keys_is_read(reference):
    read = {key for verbs in reference.keys.values() for key in verbs["reads"]}
    listed = {it.text for it in mentions() if it.column in KEY_COLUMNS}
    assert len(listed) > 100
    assert {key for key in listed - read if not key.endswith("*")} == set()


def test_every_session_property_in_a_table_exists(reference):
    names = {row["Name"].rpartition(".")[2] for row in reference.session_properties}
    listed = {it.text for it in mentions() if it.column.startswith("session property")}
    assert len(listed) > 10
    assert listed - names == set()


def test_every_function_in_a_table_exists(reference):
    subjects = [it.text for it in mentions() if it.is_subject and it.page.startswith("functions/")]
    calls = {call[1] for it in subjects if (call := re.match(r"([a-z][a-z0-9_]+)(\(|$)", it))}
    assert len(calls) > 200
    assert calls - {row["Function"] for row in reference.functions} - SYNTAX == set()

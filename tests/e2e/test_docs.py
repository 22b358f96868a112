"""The manual's examples run, and its links lead somewhere. `doc_pages` says what an example is."""

import re
from urllib.parse import unquote, urlsplit

import pytest

import doc_pages
import doc_world
from bench import home

# The pages whose examples another test runs, and that test.
ELSEWHERE = {
    # It is made from the rules' own cases, half of which are mistakes on purpose.
    "docs/check-rules.md": "crates/check/src/rules/testing.rs",
    # It needs a real HBase.
    "docs/connectors/hbase.md": "tests/hbase/test_docs.py",
}
# What a page says that the plan of its last query shows: how to ask, and a pattern.
PLANS = {
    "docs/cubes.md": ("EXPLAIN", r"ScanExec: hive\.bank\.by_day"),
    "docs/indexes.md": (
        "EXPLAIN ANALYZE",
        r"Indexes: by_account; of 3 files, 2 skipped and 0 read in part",
    ),
    "docs/materialized-views.md": ("EXPLAIN", r"ScanExec: lake\.shop\.daily"),
    "docs/pushdown.md": ("", r"Sent to the source: .*JOIN.*GROUP BY"),
}


def has_examples(page):
    try:
        return bool(doc_pages.examples(doc_pages.read(page)))
    except ValueError:
        # Its own test says why.
        return True


@pytest.fixture(scope="module")
def world(binary, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHOP_PASSWORD", "secret")
        with doc_world.world(binary, tmp_path_factory.mktemp("east")) as running:
            yield running


@pytest.fixture(scope="module")
def reader(world, tmp_path_factory):
    with world.reader(tmp_path_factory.mktemp("page")) as (reader, _):
        yield reader


@pytest.mark.parametrize(
    "page", sorted({*filter(has_examples, doc_pages.PAGES), *PLANS} - set(ELSEWHERE))
)
def test_the_examples_run(world, tmp_path_factory, page):
    with world.reader(tmp_path_factory.mktemp("page")) as (reader, cluster):
        reader.follow(page)
        if page in PLANS:
            explain, pattern = PLANS[page]
            query = [it for it in reader.answers if it.startswith(("SELECT", "EXPLAIN"))][-1]
            [(plan,)] = cluster.query(f"{explain} {query}")
            assert re.search(pattern, plan), plan


@pytest.mark.parametrize(("page", "test"), ELSEWHERE.items())
def test_a_page_that_is_left_out_has_another_test(page, test):
    assert page in (home.REPO / test).read_text()


def broken_links(page, markdown):
    for link in doc_pages.links(markdown):
        url = urlsplit(unquote(link))
        if url.scheme:
            continue
        target = (home.REPO / page).parent / url.path if url.path else home.REPO / page
        if not target.exists() or (
            url.fragment
            and not (target.is_file() and url.fragment in doc_pages.anchors(target.read_text()))
        ):
            yield link


def test_links_and_anchors_resolve():
    broken = {page: list(broken_links(page, doc_pages.read(page))) for page in doc_pages.PAGES}
    assert not {page: links for page, links in broken.items() if links}


def test_a_broken_link_is_noticed():
    links = "[a](sql.md#limits) [b](sql.md#limit) [c](#types) [d](#limits) ![e](no.png)"
    assert list(broken_links("docs/types.md", links)) == ["sql.md#limit", "#limits", "no.png"]


@pytest.mark.parametrize(
    ("markdown", "complaint"),
    [
        ("```sql\nSELECT ';';\nSELECT x\n```", r"(?s)page:3\n.*COLUMN_NOT_FOUND"),
        ("1. Ask.\n\n       SELCT 1", "SYNTAX_ERROR"),
        ("    tributary server\n\n    select x", "COLUMN_NOT_FOUND"),
        ("    DROP TABLE [IF EXISTS] name", "SYNTAX_ERROR"),
        ("    SELECT 1 WHERE false", "no rows"),
        ("    SELECT 1; -- fails with TYPE_MISMATCH", "did not fail"),
        ("    SELECT 1 / 0 -- fails with TYPE_MISMATCH", "DIVISION_BY_ZERO"),
        ("    SELECT 1 / 0\n```text\nDIVISION_BY_ZERO: Oh\n```", "it failed with"),
        ("    SELECT 1 AS a\n```text\n a\n---\n 2\n```", "it gave"),
        ('    tributary sql \\\n      -e "SELECT x"', "COLUMN_NOT_FOUND"),
        ('    tributary sql -e "SELECT 1 AS a"\n```text\n b\n---\n 1\n```', "it gave"),
        ('Try `tributary sql -e "SELECT x"`.', "COLUMN_NOT_FOUND"),
        ("`SET SESSION nothing = false` turns it off.", "INVALID_SESSION_PROPERTY"),
        ("```python\n1 / 0\n```", "division by zero"),
        ('    psql -c "SELECT 1"', "no way to run"),
        ("    SELECT 'http://example.invalid'", "no stand-in"),
    ],
)
def test_a_wrong_example_is_noticed(reader, markdown, complaint):
    with pytest.raises((AssertionError, ValueError), match=complaint):
        reader.follow("page", markdown)

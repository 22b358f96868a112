"""The pages of `docs/reference`, made from what the binary says of itself.

The binary logs the keys that each reader asks for, and has `SHOW SESSION` and `SHOW FUNCTIONS`.
The other pages explain them, and each entry links to the place that does.
"""

import csv
import os
import re
import socket
import subprocess
import textwrap
from collections import defaultdict
from dataclasses import dataclass
from functools import cache

from bench import home
from bench.process import HOST, write_properties

DOCS = home.REPO / "docs"
HOW = "It is generated; [Configuration](../configuration.md#the-reference) says how."
KEYS_INTRODUCTION = f"""# Every key and session property

This page lists what the code reads, each with the place that gives its meaning and its default.
{HOW}"""
SESSION_INTRODUCTION = """
## Session properties

One with no default follows the node's keys. A catalog's own start with its name.

| Property | Type | Default | Description | Explained in |
|---|---|---|---|---|"""
FOREIGN_INTRODUCTION = """
## Keys of Trino and openLooKeng

[Differences](../differences.md#what-becomes-of-each-key) has the rule. A `*` stands for the keys
that start so and are not named elsewhere on this page. Some connectors take a few more tuning keys
with a warning."""
FUNCTIONS_INTRODUCTION = f"""# Every function

This page lists the rows of `SHOW FUNCTIONS`, each with the place that explains it.
{HOW}

An argument may have any type that [coerces](../types.md) to the one shown. A capital letter stands
for any type, and not always for the same. A result with alternatives follows the argument that has
them, and some functions keep a narrower integer or a `real`. Forms with a syntax of their own, such
as `CAST` and `json_value`, are not listed.

| Function | Kind | Arguments and result | Explained in |
|---|---|---|---|"""

# Some keys are asked for only when another has some value. These files reach all of them.
NODE_FILES = {
    "config": {"http-server.authentication.type": "PASSWORD"},
    "node": {},
    "access-control": {"access-control.name": "file", "security.config-file": "rules.json"},
    "group-provider": {"file.group-file": "empty"},
    "password-authenticator": {"file.password-file": "empty"},
    "resource-groups": {"resource-groups.config-file": "groups.json"},
}
OTHER_FILES = {
    "empty": "",
    "rules.json": "{}",
    "groups.json": '{"rootGroups": [{"name": "all", "maxQueued": 1, "hardConcurrencyLimit": 1}],'
    ' "selectors": [{"group": "all"}]}',
}
# `SOURCE` is an address at which nobody listens.
CATALOGS = {
    "dc": [{"connection-url": "http://SOURCE"}],
    "files": [{"files.root": "."}],
    "hbase-connector": [{"hbase.zookeeper.quorum": "SOURCE"}],
    "hive": [{"hive.security": "file", "security.config-file": "rules.json"}],
    "iceberg": [
        {"iceberg.security": "file", "security.config-file": "rules.json"},
        {"iceberg.catalog.type": "rest", "iceberg.rest-catalog.uri": "http://SOURCE"},
    ],
    "kafka": [{"kafka.nodes": "SOURCE"}],
    "memory": [{}],
    "mysql": [{"connection-url": "jdbc:mysql://SOURCE"}],
    "postgresql": [{"connection-url": "jdbc:postgresql://SOURCE"}],
    "tpcds": [{}],
    "tpch": [{}],
    "vdm": [{}],
}
OTHER_NAMES = {"hbase", "hive-hadoop2"}
# The pages that explain a connector's keys, if those are not just the one of its name.
PAGES_OF = {
    "hbase-connector": ["hbase"],
    "hive": ["hive", "files"],
    "iceberg": ["iceberg", "hive", "files"],
    "files": ["files", "hive"],
    "postgresql": ["postgresql", "mysql"],
    "tpcds": ["tpc"],
    "tpch": ["tpc"],
}
FOREIGN = {
    "refuses": "Refused",
    "limits": "Taken only with these values",
    "ignores": "Without effect",
}


@dataclass(frozen=True)
class Mention:
    """A code span, or a line of a block."""

    text: str
    page: str
    heading: str
    # The title of its table's column, and whether that is the first.
    column: str = ""
    is_subject: bool = False

    @property
    def link(self):
        anchor = re.sub(r"[^\w\- ]", "", self.heading.lower()).replace(" ", "-")
        return f"[{self.page.removesuffix('.md')}: {self.heading}](../{self.page}#{anchor})"


@cache
def mentions():
    found = []
    for path in sorted(DOCS.rglob("*.md")):
        page = str(path.relative_to(DOCS))
        if page.startswith("reference/"):
            continue
        heading, columns, is_fenced = "", None, False
        for line in path.read_text().splitlines():
            is_fenced ^= line.startswith("```")
            if is_fenced or line.startswith("    "):
                found.append(Mention(line.strip(), page, heading))
            elif line.startswith("#"):
                heading = line.lstrip("# ")
            else:
                is_row = line.startswith("|")
                cells = re.split(r"(?<!\\)\|", line[1:]) if is_row else [line]
                columns = (columns or cells) if is_row else None
                for at, cell in enumerate(cells):
                    column = columns[min(at, len(columns) - 1)].strip().lower() if is_row else ""
                    spans = re.findall(r"`([^`]+)`", cell)
                    found += [
                        Mention(it, page, heading, column, is_row and at == 0) for it in spans
                    ]
    return found


def explanation(name, pages):
    """Where those pages best explain it: in a row of its own, on the first that has one."""
    pattern = re.compile(rf"(SET SESSION |<catalog>\.)?{re.escape(name)}($|[=(\[]| =)")
    found = [it for it in mentions() if it.page in pages and pattern.match(it.text)]
    found = [it for it in found if it.heading != "Missing"]
    return min(found, key=lambda it: (not it.is_subject, pages.index(it.page)), default=None)


class Reference:
    def __init__(self, binary, folder):
        self._binary, self._etc = binary, folder.resolve()
        self.unexplained = []
        # By file or connector, and then by what the reader does with them.
        self.keys = defaultdict(lambda: defaultdict(set))
        with socket.socket() as deaf:
            deaf.bind((HOST, 0))
            self._write_folder(f"{HOST}:{deaf.getsockname()[1]}")
            log, self.session_properties = self._ask("SHOW SESSION")
            _, self.functions = self._ask("SHOW FUNCTIONS")
            refusal, _ = self._ask('CREATE CATALOG a USING "?"', is_bare=True)
        self.connectors = set(re.search(r"must be one of ([\w, -]+)", refusal)[1].split(", "))
        for file, verb, keys in re.findall(r"([\w-]+?)(?:_\d)?\.properties (\w+): (.*)", log):
            self.keys[file][verb].update(keys.split())
        self.pages = {"configuration.md": self._configuration(), "functions.md": self._functions()}

    def _write_folder(self, source):
        for name, text in OTHER_FILES.items():
            (self._etc / name).write_text(text)
        for name, keys in NODE_FILES.items():
            write_properties(self._etc / f"{name}.properties", keys)
        for name, samples in CATALOGS.items():
            for at, keys in enumerate(samples):
                keys = {key: value.replace("SOURCE", source) for key, value in keys.items()}
                file = self._etc / "catalog" / f"{name}{f'_{at}' if at else ''}.properties"
                write_properties(file, {"connector.name": name, **keys})

    def _ask(self, sql, is_bare=False):
        folder = [] if is_bare else ["--etc", self._etc]
        result = subprocess.run(
            [self._binary, "sql", *folder, "--format", "csv", "-e", sql],
            env=os.environ | {"TRIBUTARY_LOG": "tributary_config=trace", "NO_COLOR": "1"},
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert is_bare or result.returncode == 0, result.stderr
        return result.stderr, list(csv.DictReader(result.stdout.splitlines()))

    def _link(self, name, pages):
        if found := explanation(name, pages):
            return found.link
        self.unexplained.append(name)
        return ""

    def _configuration(self):
        lines = [KEYS_INTRODUCTION]
        sections = [(f"{name}.properties", name, _general_pages()) for name in NODE_FILES]
        sections += [(f"The {name} connector", name, _pages_of(name)) for name in sorted(CATALOGS)]
        for title, name, pages in sections:
            lines += ["", f"## {title}", "", "| Key | Explained in |", "|---|---|"]
            for key in sorted(self.keys[name]["reads"]):
                lines.append(_row(f"`{key}`", self._link(key, pages)))
        return "\n".join([*lines, *self._session(), *self._foreign_keys(), ""])

    def _session(self):
        yield SESSION_INTRODUCTION
        for row in self.session_properties:
            catalog, _, name = row["Name"].rpartition(".")
            # A connector's second sample has the same.
            if not catalog or catalog in CATALOGS:
                link = self._link(name, _pages_of(catalog) if catalog else _general_pages())
                default = row["Default"] and f"`{row['Default']}`"
                yield _row(f"`{row['Name']}`", row["Type"], default, row["Description"], link)

    def _foreign_keys(self):
        """Keys that several files share are listed once."""
        files, groups = defaultdict(list), defaultdict(lambda: defaultdict(list))
        for name in [*NODE_FILES, *sorted(CATALOGS)]:
            for verb in FOREIGN:
                for key in self.keys[name][verb]:
                    files[verb, key].append(f"{name}.properties" if name in NODE_FILES else name)
        for (verb, key), names in sorted(files.items()):
            groups[" and ".join(names)][verb].append(key + "*" * key.endswith((".", "-")))
        yield FOREIGN_INTRODUCTION
        for title, verbs in sorted(groups.items()):
            yield f"\n### For {title}"
            for verb in filter(verbs.get, FOREIGN):
                text = f"**{FOREIGN[verb]}:** " + ", ".join(f"`{key}`" for key in verbs[verb])
                yield "\n" + textwrap.fill(text, 120, break_on_hyphens=False)

    def _functions(self):
        pages = sorted(str(it.relative_to(DOCS)) for it in DOCS.glob("functions/*.md"))
        forms = defaultdict(dict)
        for row in self.functions:
            form = f"`({row['Argument Types']})` → `{row['Return Type']}`"
            forms[row["Function"]][form] = row["Function Type"]
        lines = [FUNCTIONS_INTRODUCTION]
        for name, found in sorted(forms.items()):
            kinds = ", ".join(sorted(set(found.values())))
            lines.append(
                _row(f"`{name}`", kinds, "<br>".join(sorted(found)), self._link(name, pages))
            )
        return "\n".join([*lines, ""])


def _general_pages():
    names = {path.name for path in DOCS.glob("*.md")} - {"benchmarks.md", "differences.md"}
    return sorted(names, key=lambda it: (it != "configuration.md", it))


def _pages_of(connector):
    own = [f"connectors/{it}.md" for it in PAGES_OF.get(connector, [connector])]
    return own + _general_pages()


def _row(*cells):
    return f"| {' | '.join(cells)} |"

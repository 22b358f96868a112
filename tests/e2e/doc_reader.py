"""Tries a page's examples in order, in one session, as its reader would."""

import json
import re
import shlex
import subprocess

from trino.exceptions import TrinoQueryError

import doc_pages
from bench.process import HOST
from warehouse import PATIENCE, eventually

_ADDRESS = re.compile(r"""\w+://[^/\s"']+|[\w.-]+:\d{4,5}\b|host="[^"]*"|port=\d+""")

# What must be waited for before the next statement, and what says that it went wrong.
_BUSY = """
    SELECT name FROM system.runtime.jobs
    WHERE state <> 'FAILED' AND kind <> 'MAINTAIN' AND last_commit IS NULL
    UNION ALL SELECT target FROM system.history.proposals
    WHERE state IN ('APPROVED', 'WAITING', 'APPLYING')"""
_FAULTS = """
    SELECT last_error FROM system.runtime.jobs WHERE state = 'FAILED'
    UNION ALL SELECT 'dead letters of ' || name FROM system.runtime.jobs WHERE dead_letters > 0
    UNION ALL SELECT outcome FROM system.history.proposals WHERE state = 'FAILED'"""


class Reader:
    """Commands run in `folder`, and names that state no catalog are in `memory.default`.

    `prepare` is shown each example's text just before it runs. It makes what that takes for
    granted, and returns the text with this machine's names in place of the page's.
    """

    def __init__(self, binary, cluster, folder, prepare=lambda text: text):
        self._binary, self._cluster, self._folder, self._prepare = binary, cluster, folder, prepare
        self._servers = {
            f"{HOST}:8080": f"{HOST}:{cluster.coordinator.port}",
            f'host="{HOST}"': f'host="{HOST}"',
            "port=8080": f"port={cluster.coordinator.port}",
            f"grpc://{HOST}:8081": cluster.flight_uri,
        }
        self._session = None
        # Each statement as it ran, with its rows.
        self.answers = {}

    def follow(self, page, markdown=None):
        with self._connect() as self._session:
            for example in doc_pages.examples(markdown or doc_pages.read(page)):
                try:
                    getattr(self, f"_{example.kind}")(example, self._adapt(example.text))
                except Exception as error:
                    raise AssertionError(
                        f"{page}:{example.line}\n{example.text}\n{error}"
                    ) from error

    def _connect(self):
        return self._cluster.connect(
            catalog="memory", schema="default", legacy_primitive_types=True
        )

    def _adapt(self, text):
        prepared = self._prepare(text)
        # Nothing is sent to an address that a page has made up, or that another program may have.
        for address in _ADDRESS.findall(text):
            is_known = any(it in address for it in self._servers)
            assert is_known or address not in prepared, f"{address} has no stand-in"
        for theirs, ours in self._servers.items():
            prepared = prepared.replace(theirs, ours)
        return prepared

    def _statement(self, example, sql):
        cursor = self._session.cursor()
        try:
            rows = cursor.execute(sql).fetchall()
        except TrinoQueryError as error:
            shown = (error.error_name, f"{error.error_name}: {error.message}")
            assert example.error in shown, f"it failed with {shown[1]}"
            return
        assert not example.error, f"it did not fail with {example.error}"
        self.answers[sql] = rows
        if example.table:
            header = [column.name for column in cursor.description]
            _compare([header, *([_cell(value) for value in row] for row in rows)], example)
        elif re.match(r"(--.*\s+)*(SELECT|WITH|SHOW)\b", sql, re.I):
            assert rows, "it gave no rows, and so shows nothing"
        if re.match(r"CREATE JOB|CALL system\.history", sql):
            eventually(lambda: not self._cluster.query(_BUSY))
            faults = self._cluster.query(_FAULTS)
            assert not faults, faults

    def _switch(self, _, sql):
        self._cluster.query(sql)

    def _command(self, example, command):
        done = subprocess.run(
            [self._binary, *shlex.split(command)[1:]],
            cwd=self._folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == bool(example.error), f"status {done.returncode}: {done.stderr}"
        assert (example.error or "") in done.stderr, done.stderr
        if example.table:
            _compare(doc_pages.cells(done.stdout), example)

    def _python(self, _, program):
        names = {}
        exec(program, names)
        if "connection" in names:
            names["connection"].close()


def _cell(value):
    if value is None:
        return "NULL"
    if isinstance(value, str):
        return value.strip()
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def _compare(table, example):
    arrange = list if "ORDER BY" in example.text else sorted
    same = table[0] == example.table[0] and arrange(table[1:]) == arrange(example.table[1:])
    assert same, f"it gave {table}"

"""An HBase catalog of a running server, and Python's values as SQL."""

import pytest
from trino.exceptions import TrinoQueryError

from bench.hbase_client import Column
from warehouse import User

KEY = Column("string")
KEY_AND_V = [KEY, Column("string", "v")]


class HBase(User):
    def but(self, **changes):
        return HBase(**vars(self) | changes)

    def stored(self, table):
        """The name that HBase knows it by."""
        return f"{self.schema}:{table}"

    def sorted(self, sql, **session):
        return sorted(self.rows(sql, **session))

    def exists(self, table):
        return (table,) in self.rows("SHOW TABLES")

    def refusal(self, sql):
        """The message of an error that is not the engine's own fault."""
        with pytest.raises(TrinoQueryError) as raised:
            self.rows(sql)
        assert raised.value.error_type != "INTERNAL_ERROR", raised.value.message
        return raised.value.message


def literal(value, sql_type="varchar"):
    if value is None:
        return f"CAST(NULL AS {sql_type})"
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    if isinstance(value, str):
        escaped = "".join(c if c.isalnum() else f"\\+{ord(c):06X}" for c in value)
        return f"U&'{escaped}'"
    return f"CAST('{value}' AS {sql_type})"

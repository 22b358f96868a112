"""Uses the ODBC connection string in its argument, and prints what it saw as JSON."""

import json
import sys
from datetime import date, datetime
from decimal import Decimal

import pyodbc

cursor = pyodbc.connect(sys.argv[1]).cursor()
seen = {
    "tables": [
        [t.table_schem, t.table_name, t.table_type] for t in cursor.tables(schema="drivers")
    ],
    "columns": [[c[3], c[5], c[6], c[8]] for c in cursor.columns(table="sample")],
    "keys": [
        *cursor.primaryKeys("sample"),
        *cursor.foreignKeys(table="sample"),
        *cursor.statistics("sample"),
    ],
    "nations": [n for (n,) in cursor.execute("SELECT nationkey FROM tpch.tiny.nation ORDER BY 1")],
}
try:
    cursor.execute("SELECT * FROM nowhere")
except pyodbc.Error as error:
    seen["error"] = error.args[0]
cursor.execute("SELECT 'né', 12.30, TIMESTAMP '2024-01-31 10:15:00.123'")
seen["after the error"] = [list(row) for row in cursor]
# With cursors the driver writes parameters into the text, in PostgreSQL's dialect.
if "UseDeclareFetch" not in sys.argv[1]:
    cursor.execute(
        """SELECT orderkey, orderdate, orderstatus FROM tpch.tiny.orders
        WHERE orderkey < ? AND orderdate = ? AND orderstatus = ? AND 12.30 = ? AND X'00ff' = ?
            AND TIMESTAMP '2024-01-31 10:15:00' = ? AND 1.5e0 = ?""",
        [9, date(1996, 1, 2), "O", Decimal("12.3"), b"\0\xff", datetime(2024, 1, 31, 10, 15), 1.5],
    )
    seen["parameters"] = [list(row) for row in cursor]
cursor.commit()
json.dump(seen, sys.stdout, default=str)

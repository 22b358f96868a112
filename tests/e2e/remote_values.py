"""A value of every type, read through a `dc` catalog and compared with what its cluster says."""

VALUES = [
    *("true", "TINYINT '-128'", "SMALLINT '7'", "2147483647", "BIGINT '-9223372036854775808'"),
    *("REAL '0.1'", "REAL '3.4028235e38'", "0.1e0", "5e-324", "-0e0", "nan()", "-infinity()"),
    *("-0.05", f"DECIMAL '{'9' * 38}'", f"DECIMAL '0.{'0' * 29}1'"),
    *("'it''s 😀 '", "''", "CAST('a' AS char(3))", "X'00ff'", """JSON '{"a": [1, null]}'"""),
    "UUID '12151fd2-7586-11e9-8f9e-2b1ec0d1a5f1'",
    *("DATE '1582-10-10'", "DATE '0001-01-01'", "DATE '12345-01-01'", "DATE '-0001-01-01'"),
    *("TIME '23:59:59.999999'", "TIME '01:02:03'", "TIME '01:02:03.5 +00:00'"),
    *("TIMESTAMP '1969-12-31 23:59:59.999999'", "TIMESTAMP '1000-01-01 00:00:00'"),
    *("TIMESTAMP '9999-12-31 23:59:59.999'", "TIMESTAMP '2020-10-25 01:30:00.123 UTC'"),
    *("INTERVAL '-1-2' YEAR TO MONTH", "INTERVAL '-3 04:05:06.789' DAY TO SECOND"),
    *("ARRAY[ARRAY['a', NULL], NULL, ARRAY[]]", "ARRAY[1.5, NULL]", "ARRAY[nan(), 1e0]"),
    *("map(ARRAY[1, 2], ARRAY['x', NULL])", "map(ARRAY[DATE '2020-01-01'], ARRAY[ARRAY[true]])"),
    *("""CAST(ROW(1, 'x') AS ROW(a bigint, "b c" varchar))""", "ROW(X'01', ROW(1.5, NULL + 1))"),
]


def check_every_type(connect_near, connect_far, catalog):
    columns = ", ".join(f"IF(n = 1, {value}) AS c{number}" for number, value in enumerate(VALUES))
    sql = f"SELECT n, {columns} FROM UNNEST(ARRAY[1, 2]) AS t (n)"
    passed = "SELECT * FROM TABLE({}.system.query('{}'))".format(catalog, sql.replace("'", "''"))

    def ask(connect, sql):
        with connect(legacy_primitive_types=True) as connection:
            cursor = connection.cursor()
            rows = cursor.execute(f"{sql} ORDER BY n").fetchall()
            return [
                repr((column[1], *values))
                for column, *values in zip(cursor.description, *rows, strict=True)
            ]

    assert ask(connect_near, passed) == ask(connect_far, sql)

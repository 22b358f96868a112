"""What `test_databases.py` puts in MySQL and PostgreSQL, and what it expects back."""

MYSQL, POSTGRESQL = BOTH = ("mysql", "postgresql")

SHARED_TABLES = """
    CREATE TABLE t (id int PRIMARY KEY, v int);
    INSERT INTO t VALUES (1, NULL), (2, 30), (3, 10), (4, NULL);
    CREATE TABLE l (id int); INSERT INTO l VALUES (1), (2), (3);
    CREATE TABLE r (id int, tag varchar(1)); INSERT INTO r VALUES (1, 'x'), (2, 'y');
    CREATE TABLE wide (id int, v decimal(50, 20), d date);
    INSERT INTO wide VALUES (1, 1.005, '2020-02-29'), (2, -2.994, NULL);
    CREATE TABLE thousand (n int);
    INSERT INTO thousand WITH RECURSIVE s (n) AS (
        SELECT 0 UNION ALL SELECT n + 1 FROM s WHERE n < 999) SELECT n FROM s;
    CREATE TABLE many AS SELECT a.n FROM thousand a, thousand b WHERE b.n < 30;
    CREATE VIEW endless AS SELECT a.n FROM many a, many b;
    CREATE VIEW bulky AS SELECT concat(a.n % 10, repeat('x', 49999)) AS payload
        FROM thousand a, thousand b WHERE b.n < 10
"""
TABLES = {
    MYSQL: """
        CREATE TABLE ci (id int, s varchar(9) COLLATE utf8mb4_general_ci);
        INSERT INTO ci VALUES (1, 'red'), (2, 'RED'), (3, 'réd'), (4, 'blue');
        CREATE TABLE u (a tinyint unsigned, b int unsigned, c bigint unsigned);
        INSERT INTO u VALUES (255, 4294967295, 18446744073709551615), (0, 0, 0);
        CREATE TABLE z (id int, d date, required date NOT NULL);
        INSERT INTO z (id, d) VALUES
            (1, '0000-00-00'), (2, '2023-07-00'), (3, '2023-07-09'), (4, NULL), (5, '2023-02-31');
        CREATE TABLE odd (zero datetime, duration time, y year, huge decimal(60, 0));
        INSERT INTO odd VALUES (0, '25:00:00', 0, 1e50);
        CREATE TABLE described (id int NOT NULL COMMENT 'the key', place point);
        INSERT INTO described VALUES (1, point(1, 2)), (2, NULL);
        CREATE VIEW slow AS SELECT n FROM thousand WHERE sleep(60 + n) = 0
    """,
    POSTGRESQL: """
        CREATE TYPE mood AS ENUM ('sad', 'ok', 'Happy');
        CREATE DOMAIN price AS numeric(6, 2);
        CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
        CREATE TABLE ci (id int, s varchar(9) COLLATE blind);
        INSERT INTO ci VALUES (1, 'red'), (2, 'RED'), (3, 'réd'), (4, 'blue');
        CREATE TABLE n (id int, v numeric);
        INSERT INTO n VALUES (1, 7), (2, 0.125), (3, 0.00004), (4, 5000000000);
        CREATE TABLE nn (id int, v numeric(6, 2), f float8);
        INSERT INTO nn VALUES (1, 'NaN', 'NaN'), (2, 8.50, 8.5);
        CREATE TABLE c (s text COLLATE "en-x-icu");
        INSERT INTO c VALUES ('apple'), ('Mango'), ('Zebra');
        CREATE TABLE odd (huge numeric, tiny numeric, endless numeric,
            d date, ts timestamptz, midnight time, grid int[]);
        INSERT INTO odd
            VALUES (1e50, 1e-50, 'Infinity', 'infinity', '-infinity', '24:00', '{{1},{2}}');
        CREATE TABLE described (id int NOT NULL, place point);
        COMMENT ON COLUMN described.id IS 'the key';
        INSERT INTO described VALUES (1, point(1, 2)), (2, NULL);
        CREATE VIEW slow AS SELECT 1 AS n FROM pg_sleep(60)
    """,
}

SHARED_TYPES = [
    ("smallint", "smallint", "-32768", "32767"),
    ("integer", "integer", "-2147483648", "2147483647"),
    ("bigint", "bigint", "-9223372036854775808", "9223372036854775807"),
    ("decimal(9, 2)", "decimal(9,2)", "-0.05", "9999999.99", "0", "10000"),
    ("decimal(38, 0)", "decimal(38,0)", "9" * 38, "-" + "9" * 38),
    ("decimal(30, 30)", "decimal(30,30)", "0." + "0" * 29 + "1", "-0." + "9" * 30),
    ("decimal(50, 3)", "decimal(38,3)", "1" * 35 + ".125"),
    ("double precision", "double", "-1.7976931348623157e308", "0.1", "5e-324"),
    ("char(4)", "char(4)", "'a'", "''", "'é😀 '"),
    ("varchar(20)", "varchar(20)", "'trailing  '", "''", "'longer than twelve 😀'"),
    ("date", "date", "'1000-01-01'", "'1582-10-10'", "'1969-12-31'", "'9999-12-31'"),
    ("time(0)", "time(0)", "'00:00:00'", "'23:59:59'"),
    ("time(6)", "time(6)", "'23:59:59.999999'"),
    ("json", "json", """'{"b": [1, 2.5, null], "a": "é"}'""", "'null'", "'18446744073709551615'"),
]
INSTANTS = ("'1970-01-01 00:00:01'", "'2038-01-19 03:14:07.125'")
MOMENTS = ("'1000-01-01 00:00:00'", "'1969-12-31 23:59:59.999999'", "'9999-12-31 23:59:59.5'")
# The source's type, Trino's, and values.
TYPES = {
    MYSQL: [
        *SHARED_TYPES,
        ("tinyint", "tinyint", "-128", "127"),
        ("boolean", "tinyint", "0", "1", "7"),
        ("mediumint", "integer", "-8388608", "8388607"),
        ("tinyint unsigned", "smallint", "255"),
        ("smallint unsigned", "integer", "65535"),
        ("mediumint unsigned", "integer", "16777215"),
        ("int unsigned", "bigint", "4294967295"),
        ("bigint unsigned", "decimal(20,0)", "0", "18446744073709551615"),
        ("decimal(6, 2) zerofill", "decimal(6,2)", "1.5"),
        ("bit(1)", "boolean", "0", "1"),
        ("bit(10)", "bigint", "0", "1023"),
        ("bit(64)", "decimal(20,0)", "18446744073709551615"),
        ("float", "real", "-1.5", "1024.25"),
        ("varchar(5) CHARSET latin1", "varchar(5)", "'é€'"),
        ("varchar(5) CHARSET utf16", "varchar(5)", "'é😀'"),
        ("tinytext", "varchar(255)", "'a'"),
        ("text", "varchar(65535)", "repeat('é', 30000)"),
        ("mediumtext", "varchar(16777215)", "'a'"),
        ("longtext", "varchar", "'a'"),
        ("enum('b', 'long')", "varchar(4)", "'long'", "'b'"),
        ("set('x', 'yy')", "varchar(4)", "'yy,x'", "''"),
        ("binary(3)", "varbinary", "x'ff'"),
        ("varbinary(3)", "varbinary", "x''", "x'00ff'"),
        ("longblob", "varbinary", "x'c328'"),
        ("year", "date", "1901", "2155"),
        ("datetime", "timestamp(0)", "'2020-02-29 00:00:00'"),
        ("datetime(6)", "timestamp(6)", *MOMENTS),
        ("timestamp(3)", "timestamp(3) with time zone", *INSTANTS),
    ],
    POSTGRESQL: [
        *SHARED_TYPES,
        ("boolean", "boolean", "true", "false"),
        ("bit(1)", "boolean", "B'1'", "B'0'"),
        ("oid", "bigint", "4294967295"),
        ("real", "real", "-1.5", "'Infinity'"),
        ("numeric", "decimal(38,10)", "0", "-1e-10", "1e27", "12345.678900000000000"),
        ("numeric(2, -3)", "decimal(5,0)", "99000"),
        ("numeric(2, 5)", "decimal(5,5)", "0.00099"),
        ("price", "decimal(6,2)", "1234.5"),
        ("money", "varchar", "1234.5"),
        ("text", "varchar", "repeat('é', 30000)"),
        ("varchar", "varchar", "'a '"),
        ("name", "varchar", "'a'"),
        ("mood", "varchar", "'Happy'"),
        ("bytea", "varbinary", "''", r"'\x00ff'"),
        ("jsonb", "json", """'{"b": {}, "aa": [123456789012345678901234567890]}'"""),
        ("uuid", "uuid", "'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'"),
        ("timestamp(0)", "timestamp(0)", "'2020-02-29 00:00:00'"),
        ("timestamp", "timestamp(6)", *MOMENTS),
        ("timestamptz(3)", "timestamp(3) with time zone", *INSTANTS, "'2020-01-01 05:30+05:30'"),
        ("int[]", "array(integer)", "'{}'", "'{1,NULL,3}'", "'[5:6]={7,8}'"),
        ("text[][]", "array(array(varchar))", "'{{a,b},{NULL,d}}'", "'{}'"),
        ("numeric(4, 1)[]", "array(decimal(4,1))", "'{1.5,-20}'"),
        ("date[]", "array(date)", "'{2020-02-29}'"),
    ],
}


JOINED = "SELECT l.id, r.tag FROM l {} JOIN r ON l.id = r.id {}"
SHARED_CASES = [
    ("SELECT id FROM ci WHERE s = 'red'", [[1]]),
    ("SELECT id FROM ci WHERE s <> 'red' ORDER BY id", [[2], [3], [4]]),
    ("SELECT count(DISTINCT s) a, min(s) b FROM ci", [[4, "RED"]]),
    ("SELECT id FROM ci WHERE s = 'RED' LIMIT 1", [[2]]),
    ("SELECT id FROM t ORDER BY v NULLS FIRST, id LIMIT 3", [[1], [4], [3]]),
    ("SELECT id FROM t ORDER BY v LIMIT 1", [[3]]),
    ("SELECT id FROM t ORDER BY v DESC LIMIT 1", [[2]]),
    (JOINED.format("LEFT", "WHERE l.id = 2"), [[2, "y"]]),
    (JOINED.format("FULL", "WHERE l.id = 2"), [[2, "y"]]),
    (JOINED.format("LEFT", "AND r.tag = 'x' ORDER BY 1"), [[1, "x"], [2, None], [3, None]]),
]
# Faults that users of other engines have met. Decimals are text, as in the protocol.
CASES = {
    MYSQL: [
        *SHARED_CASES,
        ("SELECT * FROM u WHERE a > 0", [[255, 4294967295, "18446744073709551615"]]),
        ("SELECT count(*) FROM u WHERE b - 1 < 0", [[1]]),
        ("SELECT count(id) FROM z", [[5]]),
    ],
    POSTGRESQL: [
        *SHARED_CASES,
        (
            "SELECT v FROM n ORDER BY id",
            [["7.0000000000"], ["0.1250000000"], ["0.0000400000"], ["5000000000.0000000000"]],
        ),
        ("SELECT sum(v) FROM n", [["5000000007.1250400000"]]),
        ("SELECT id FROM nn WHERE f > 1", [[2]]),
        ("SELECT s FROM c WHERE s > 'Zebra'", [["apple"]]),
        ("SELECT s FROM c ORDER BY s LIMIT 1", [["Mango"]]),
        ("SELECT max(s) FROM c", [["apple"]]),
    ],
}


def typed(prefix, *texts):
    return [f"{prefix} '{text}'" for text in texts]


WORDS = typed("", "", "a", "A", "a ", "á", "B", "b", "ss", "ß", "z", "1", "it''s")
STRANGE_WORDS = [*typed("", "😀", "ж", "a\t", "a\\", "longer than the column"), "chr(0)"]
NUMBERS = ["0", "1", "2", "100", "127"]
STRANGE_NUMBERS = [
    "-1",
    "1.5",
    "256",
    "-129",
    "9223372036854775807",
    "18446744073709551616.",
    "1e0",
]
DAYS = typed("DATE", "1000-01-01", "1969-12-31", "2020-02-29", "9999-12-31")
STRANGE_DAYS = [
    *typed("DATE", "0001-01-01", "-0001-01-01", "12345-01-01"),
    "TIMESTAMP '2020-02-29 12:00:00'",
]
SECONDS = typed("TIMESTAMP", "1970-01-01 00:00:01", "2020-02-29 12:00:00", "2020-02-29 12:00:01")
STRANGE_SECONDS = typed(
    "TIMESTAMP",
    "2020-02-29 12:00:00.5",
    "1960-01-01 00:00:00",
    "2100-01-01 00:00:00",
    "2020-02-29 13:00:00 +01:00",
)
UUIDS = typed("UUID", *(f"{digit * 8}-0000-0000-0000-00000000000a" for digit in "07f"))
# The source's type, the values it holds, and others to compare it with.
SHARED_FILTERED = [
    ("smallint", [*NUMBERS, "-32768"], STRANGE_NUMBERS),
    ("bigint", [*NUMBERS, "9223372036854775807"], STRANGE_NUMBERS),
    ("decimal(5, 2)", [*NUMBERS, "-0.01", "999.99"], [*STRANGE_NUMBERS, "0.005", "1000"]),
    ("double precision", [*NUMBERS, "0.1"], STRANGE_NUMBERS),
    ("char(4)", WORDS, STRANGE_WORDS),
    ("date", DAYS, STRANGE_DAYS),
    ("time(0)", typed("TIME", "00:00:00", "12:00:00", "23:59:59"), typed("TIME", "12:00:00.4")),
]
FILTERED = {
    MYSQL: [
        *SHARED_FILTERED,
        ("boolean", NUMBERS, STRANGE_NUMBERS),
        ("tinyint unsigned", [*NUMBERS, "255"], STRANGE_NUMBERS),
        ("bigint unsigned", [*NUMBERS, "18446744073709551615."], STRANGE_NUMBERS),
        ("bit(1)", ["true", "false"], []),
        ("bit(7)", NUMBERS, STRANGE_NUMBERS),
        ("varchar(4)", WORDS, STRANGE_WORDS),
        ("varchar(4) COLLATE utf8mb4_bin", WORDS, STRANGE_WORDS),
        ("varchar(4) CHARSET latin1", WORDS, STRANGE_WORDS),
        ("varchar(4) CHARSET utf8mb3", WORDS, STRANGE_WORDS),
        ("varchar(4) CHARSET utf16", WORDS, STRANGE_WORDS),
        ("enum('z', 'a', '1', 'B')", typed("", "z", "a", "1", "B"), WORDS),
        ("datetime", SECONDS, STRANGE_SECONDS),
        ("timestamp", SECONDS, STRANGE_SECONDS),
    ],
    POSTGRESQL: [
        *SHARED_FILTERED,
        ("boolean", ["true", "false"], []),
        ("numeric", [*NUMBERS, "0.00004"], STRANGE_NUMBERS),
        ('varchar(4) COLLATE "en-x-icu"', WORDS, STRANGE_WORDS),
        ("text COLLATE blind", WORDS, STRANGE_WORDS),
        ("char(4) COLLATE blind", WORDS, STRANGE_WORDS),
        ("mood", typed("", "sad", "ok", "Happy"), WORDS),
        ("uuid", UUIDS, []),
        ("timestamp(0)", SECONDS, STRANGE_SECONDS),
        ("timestamptz(0)", SECONDS, STRANGE_SECONDS),
    ],
}

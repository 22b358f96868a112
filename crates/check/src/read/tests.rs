use crate::rules::testing::run;

/// The statement is read, and each of its names is found.
fn check(dialect: &str, cases: &[&str]) {
    let mut faults = Vec::new();
    for case in cases {
        let (report, _) = run(&format!("{dialect}: {case}"));
        let blocking = report
            .findings
            .iter()
            .filter(|it| it.level == crate::Level::Block);
        faults.extend(
            blocking.map(|it| format!("{case}\n  {}:{}: {}", it.line, it.column, it.message)),
        );
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn trino() {
    check(
        "trino",
        &[
            "CREATE OR REPLACE TABLE t (LIKE users INCLUDING PROPERTIES, x ipaddress); SELECT id, x FROM t",
            "CREATE TABLE t (a, b) WITH (format = 'ORC') AS SELECT id, name FROM users WITH NO DATA; SELECT b FROM t",
            "CREATE MATERIALIZED VIEW m GRACE PERIOD INTERVAL '1' HOUR AS SELECT id FROM users; REFRESH MATERIALIZED VIEW m",
            "CREATE VIEW v COMMENT 'x' SECURITY INVOKER AS (SELECT id FROM users); ALTER VIEW v RENAME TO w; TABLE w",
            "SELECT n FROM orders MATCH_RECOGNIZE (ORDER BY id MEASURES count(*) AS n PATTERN (a+) DEFINE a AS true) m",
            "PREPARE p FROM SELECT id FROM users WHERE id = ?; EXECUTE p USING 1; DEALLOCATE PREPARE p",
            "EXPLAIN (TYPE DISTRIBUTED) SELECT id FROM users FOR VERSION AS OF 3 TABLESAMPLE SYSTEM (1)",
            "SET SESSION x = 'y'; ALTER TABLE users EXECUTE optimize; CALL system.x(1); COMMENT ON TABLE users IS 'x'",
            "INSERT INTO visits (page) WITH w AS (SELECT 'a' p) SELECT p FROM w",
            "SELECT u.* AS (a, b) FROM (SELECT 1, 2) u",
        ],
    );
}

#[test]
fn hive() {
    check(
        "hive",
        &[
            "SET hive.exec.dynamic.partition.mode=nonstrict; SET mapred.job.name=ann's;\nADD JAR hdfs:///a/b.jar; CREATE TEMPORARY FUNCTION f AS 'a.B'",
            "CREATE EXTERNAL TABLE IF NOT EXISTS t (`date` string COMMENT \"d\", m map<string,array<struct<a:int,b:decimal(9,2)>>>) \
         COMMENT 'x' PARTITIONED BY (dt string) CLUSTERED BY (m) SORTED BY (m) INTO 4 BUCKETS \
         ROW FORMAT DELIMITED FIELDS TERMINATED BY '\\t' NULL DEFINED AS '' STORED AS ORC LOCATION '/x' TBLPROPERTIES ('a'='b'); \
         SELECT `date`, m['k'][0].a FROM t WHERE dt = \"1\"",
            "CREATE TABLE t STORED AS INPUTFORMAT 'a' OUTPUTFORMAT 'b' AS SELECT id FROM users; CREATE TABLE u LIKE t; SELECT id FROM u",
            "FROM users u INSERT OVERWRITE TABLE visits SELECT age, 'a' WHERE age > 1 INSERT INTO TABLE orders (id) SELECT u.id GROUP BY u.id",
            "WITH w AS (SELECT id FROM users) INSERT OVERWRITE TABLE events PARTITION (day='1') SELECT id, 1L, 2L FROM w DISTRIBUTE BY id SORT BY id DESC",
            "FROM users SELECT id WHERE age > 1 CLUSTER BY id",
            "INSERT OVERWRITE LOCAL DIRECTORY '/x' ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' SELECT id FROM users",
            "SELECT k, a, b FROM users LATERAL VIEW OUTER explode(split(name, ',')) x AS k LATERAL VIEW json_tuple(name, 'a', 'b') j AS a, b JOIN orders o ON o.buyer = users.id",
            "SELECT id DIV 2, id & 1, ~id, !(age == 1), name RLIKE 'a\\'b', name NOT REGEXP 'b', if(age <=> 1, 1.5BD, 2D), left(name, 1) FROM users",
            "SELECT name, age, grouping__id FROM users TABLESAMPLE (BUCKET 1 OUT OF 4 ON id) u GROUP BY name, age GROUPING SETS ((name), ())",
            "SELECT name, count(1) c FROM users GROUP BY name WITH ROLLUP HAVING c > 1 LIMIT 5, 10",
            "SELECT x FROM (SELECT TRANSFORM(id, name) USING 'python a.py' AS x, y FROM users) t",
            "SELECT row_number() OVER (DISTRIBUTE BY id SORT BY age), born + INTERVAL 1 DAY, born + 30 days, CAST(id AS STRING) FROM users",
            "SELECT /*+ MAPJOIN(o) */ u.id FROM users u LEFT SEMI JOIN orders o ON o.buyer = u.id MINUS SELECT 1",
            "ALTER TABLE events ADD IF NOT EXISTS PARTITION (day='1') LOCATION '/x'; ALTER TABLE users CHANGE name title string; SELECT title FROM users; MSCK REPAIR TABLE events",
            "SET hivevar:n=id; SET t=users; SELECT ${n} FROM ${hiveconf:t} WHERE age > ${unset} AND name = '${unset}'",
        ],
    );
}

#[test]
fn spark() {
    check(
        "spark",
        &[
            "CREATE TABLE t (a LONG, ts TIMESTAMP_NTZ) USING iceberg PARTITIONED BY (days(ts), bucket(4, a)) OPTIONS (x 'y'); SELECT a FROM t VERSION AS OF 3",
            "CREATE OR REPLACE GLOBAL TEMPORARY VIEW v (n COMMENT 'x') AS SELECT id FROM users; SELECT n FROM global_temp.v",
            "CREATE TEMP VIEW f USING csv OPTIONS (path '/x'); SELECT anything FROM f",
            "CACHE TABLE c AS SELECT id FROM users; SELECT id FROM c; UNCACHE TABLE c",
            "SELECT * EXCEPT (age), id::string, struct(id AS a, name), exists(tags, t -> t = 'a'), age IS NOT TRUE FROM users",
            "SELECT a, p FROM VALUES (1, 'x'), (2, 'y') AS t (a, b) JOIN range(3) r JOIN (SELECT posexplode(tags) AS (p, v) FROM users) q",
            "SELECT one FROM (SELECT name, age FROM users) PIVOT (count(*) FOR age IN (1 AS one))",
            "SELECT id FROM users u ANTI JOIN orders o ON o.buyer = u.id QUALIFY rank() OVER (ORDER BY age) = 1",
            "SELECT timestampadd(DAY, 1, born), date_add(born, 1), extract(DAYOFWEEK FROM born), born - INTERVAL '1 day', first(age IGNORE NULLS), r'a' FROM users",
            "MERGE INTO orders t USING (SELECT id FROM users) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET t.buyer = s.id WHEN NOT MATCHED THEN INSERT * WHEN NOT MATCHED BY SOURCE THEN DELETE",
            "INSERT INTO visits BY NAME SELECT 'a' AS page; DELETE FROM orders o WHERE o.id = 1",
        ],
    );
}

#[test]
fn flink() {
    let source = "SET 'parallelism.default' = '2';
        CREATE TEMPORARY TABLE k (id BIGINT NOT NULL, r ROW<a INT, b ARRAY<STRING>>, ts TIMESTAMP_LTZ(3) METADATA FROM 'timestamp' VIRTUAL,
          p AS PROCTIME(), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND, PRIMARY KEY (id) NOT ENFORCED)
        WITH ('connector' = 'kafka', 'topic' = 'a');";
    let cases = [
        "SELECT window_start, count(*) FROM TABLE(TUMBLE(TABLE k, DESCRIPTOR(ts), INTERVAL '10' MINUTES)) GROUP BY window_start, window_end",
        "SELECT r.a, u.name FROM k JOIN users FOR SYSTEM_TIME AS OF k.p AS u ON u.id = k.id",
        "SELECT w, e FROM k, LATERAL TABLE(split(id)) AS t (w) CROSS JOIN UNNEST(r.b) AS x (e)",
        "SELECT TUMBLE_START(ts, INTERVAL '1' DAY), FLOOR(ts TO HOUR), MAP['a', 1], LISTAGG(r.a, ',') FROM k /*+ OPTIONS('a'='b') */ GROUP BY TUMBLE(ts, INTERVAL '1' DAY)",
        "EXECUTE STATEMENT SET BEGIN INSERT INTO orders (id) SELECT id FROM k; INSERT INTO orders (buyer) SELECT id FROM k; END",
        "BEGIN STATEMENT SET; INSERT INTO k SELECT id, r FROM k; END",
        "CREATE TABLE c WITH ('a' = 'b') LIKE k (EXCLUDING ALL); ALTER TABLE c ADD (z INT); ALTER TABLE c RENAME z TO y; SELECT y FROM c",
        "CREATE CATALOG h WITH ('type' = 'hive'); USE CATALOG h; USE shop; SELECT id FROM users",
    ];
    let cases = cases.map(|case| format!("{source} {case}"));
    check("flink", &cases.each_ref().map(String::as_str));
}

#[test]
fn an_open_quote_costs_only_its_own_statement() {
    let (report, _) = run(
        "SELECT 'a FROM users;\nSELECT nmae, 'b' FROM users;\nSELECT 1 +;\nSELECT aeg FROM users",
    );
    let found = Vec::from_iter(report.findings.iter().map(|it| (it.line, it.rule.as_str())));
    let expected = [
        (1, "syntax-error"),
        (2, "unknown-column"),
        (3, "syntax-error"),
        (4, "unknown-column"),
    ];
    assert_eq!(found, expected);
}

#[test]
fn rarer_forms() {
    check(
        "hive",
        &[
            "SELECT TRANSFORM(id) ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' USING 'cat' AS k, v ROW FORMAT SERDE 'a.B' FROM users",
            "EXPLAIN VECTORIZATION ONLY SUMMARY SELECT CAST(name AS DATE FORMAT 'DD-MM-YYYY') FROM users",
        ],
    );
    check(
        "spark",
        &[
            "CREATE TABLE t (a int) USING delta CLUSTER BY (a); SELECT a >>> 2 FROM t TABLESAMPLE (5 PERCENT) REPEATABLE (1)",
            "SELECT x FROM parquet.`/a/b.parquet`",
            "SELECT id, e FROM users, LATERAL explode(tags) z (e)",
            "SELECT window.start, DATE '2020-1' FROM users GROUP BY window(now(), '5 minutes')",
            "USE NAMESPACE default; CREATE VIEW v WITH SCHEMA EVOLUTION AS SELECT 1 a",
        ],
    );
    check(
        "flink",
        &[
            "CREATE TABLE t (ts TIMESTAMP(3)); SELECT window_start FROM TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '2' MINUTES)",
            "CREATE TABLE `default`.t (a INT); SELECT EXPR$0 FROM (SELECT a + PI FROM default_catalog.default_database.t)",
        ],
    );
}

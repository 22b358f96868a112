"""Jobs as they are written for Hive, Spark and Flink, with nothing wrong in them."""

HIVE_TABLES = r"""
CREATE DATABASE IF NOT EXISTS ods COMMENT 'raw; as it arrives';
CREATE DATABASE IF NOT EXISTS dwd;

CREATE EXTERNAL TABLE IF NOT EXISTS ods.plays (
    user_id   BIGINT COMMENT '用户',
    video_id  BIGINT,
    played_ms BIGINT COMMENT 'how long @unit(ms)',
    tags      ARRAY<STRING>,
    extra     MAP<STRING, STRING>,
    device    STRUCT<os: STRING, version: INT>
)
PARTITIONED BY (dt STRING)
ROW FORMAT DELIMITED FIELDS TERMINATED BY '\001' COLLECTION ITEMS TERMINATED BY ';'
STORED AS TEXTFILE
LOCATION '/warehouse/ods/plays';

CREATE TABLE dwd.videos (video_id BIGINT, title STRING, length_ns BIGINT COMMENT '@unit(ns)')
CLUSTERED BY (video_id) SORTED BY (video_id ASC) INTO 32 BUCKETS
STORED AS ORC TBLPROPERTIES ('numRows' = '5000', 'totalSize' = '1048576');

CREATE TABLE dwd.tag_plays (user_id BIGINT, tag STRING, played_ms BIGINT COMMENT '@unit(ms)')
PARTITIONED BY (dt STRING, os STRING) STORED AS PARQUET;

CREATE TABLE dwd.viewers (user_id BIGINT, plays BIGINT) PARTITIONED BY (dt STRING);
CREATE TABLE dwd.titles (title STRING, plays BIGINT) PARTITIONED BY (dt STRING);
"""

HIVE = r"""
-- It's run daily; the scheduler gives the day.
SET hive.exec.dynamic.partition.mode=nonstrict;
SET hivevar:raw=ods;
ADD JAR /opt/udfs/text-1.0.jar;
CREATE TEMPORARY FUNCTION clean AS 'com.example.Clean';
USE dwd;

ALTER TABLE ${raw}.plays ADD IF NOT EXISTS PARTITION (dt = '${day}');

INSERT OVERWRITE TABLE tag_plays PARTITION (dt = '${hivevar:day}', os)
SELECT p.user_id, clean(t.tag), p.played_ms, p.device.os
FROM ${raw}.plays p
LATERAL VIEW OUTER explode(p.tags) t AS tag
WHERE p.dt = '${day}' AND p.extra['source'] RLIKE "^(app|web)\\b"
DISTRIBUTE BY p.device.os SORT BY p.user_id;

FROM (
    SELECT /*+ MAPJOIN(v) */ p.user_id, v.title
    FROM ods.plays p JOIN videos v ON p.video_id = v.video_id
    WHERE p.dt = '${day}' AND p.played_ms > v.length_ns / 2000000
) watched
INSERT OVERWRITE TABLE viewers PARTITION (dt = '${day}')
    SELECT user_id, count(1) GROUP BY user_id
INSERT OVERWRITE TABLE titles PARTITION (dt = '${day}')
    SELECT title, count(1) GROUP BY title;

SELECT `os`, tag, GROUPING__ID, percentile_approx(played_ms, 0.5) AS typical
FROM tag_plays p LEFT SEMI JOIN viewers v ON p.user_id = v.user_id AND v.dt = '${day}'
WHERE p.dt = '${day}'
GROUP BY `os`, tag WITH ROLLUP;

ANALYZE TABLE viewers PARTITION (dt = '${day}') COMPUTE STATISTICS;
"""

SPARK = """
SET spark.sql.shuffle.partitions = 64;

CREATE TABLE IF NOT EXISTS shop.orders (
    id BIGINT NOT NULL, buyer BIGINT, placed TIMESTAMP, day DATE,
    items ARRAY<STRUCT<sku: STRING, price: DECIMAL(10, 2)>>
) USING parquet PARTITIONED BY (day) OPTIONS (compression 'zstd');
CREATE TABLE shop.refunds (order_id BIGINT) USING delta;
CREATE TABLE shop.spending (buyer BIGINT, spent DECIMAL(38, 2)) USING iceberg;

CREATE OR REPLACE TEMPORARY VIEW kept AS
SELECT /*+ BROADCAST(r) */ o.buyer, filter(o.items, it -> it.price > 0BD) AS items
FROM shop.orders o LEFT ANTI JOIN shop.refunds r ON o.id <=> r.order_id
WHERE o.day >= DATE '${day}' - INTERVAL 7 DAYS;

CACHE TABLE weekly AS
SELECT buyer, sum(item.price) AS spent
FROM kept LATERAL VIEW explode(items) AS item
GROUP BY ALL;

MERGE INTO shop.spending s USING weekly w ON s.buyer = w.buyer
WHEN MATCHED THEN UPDATE SET *
WHEN NOT MATCHED THEN INSERT *;

SELECT label, count(*) FILTER (WHERE spent > 0) AS buyers
FROM shop.spending JOIN VALUES (0, 'low'), (100, 'high') AS bands(least, label) ON spent >= least
GROUP BY label;

UNCACHE TABLE weekly;
"""

FLINK = """
SET 'execution.checkpointing.interval' = '30 s';

CREATE TABLE bids (
    `user` BIGINT,
    item BIGINT,
    price DECIMAL(10, 2),
    place ROW<city STRING, zip STRING>,
    made TIMESTAMP_LTZ(3) METADATA FROM 'timestamp',
    seen AS PROCTIME(),
    WATERMARK FOR made AS made - INTERVAL '5' SECOND
) WITH ('connector' = 'kafka', 'topic' = 'bids-${day}', 'format' = 'json');

CREATE TABLE items (id BIGINT, name STRING, PRIMARY KEY (id) NOT ENFORCED)
WITH ('connector' = 'jdbc', 'table-name' = 'items');
CREATE TABLE totals (since TIMESTAMP(3), city STRING, total DECIMAL(38, 2))
WITH ('connector' = 'print');
CREATE TEMPORARY TABLE named (bidder BIGINT, name STRING) WITH ('connector' = 'blackhole');

EXECUTE STATEMENT SET
BEGIN
INSERT INTO totals
SELECT window_start, place.city, SUM(price)
FROM TABLE(TUMBLE(TABLE bids, DESCRIPTOR(made), INTERVAL '10' MINUTES))
GROUP BY window_start, window_end, place.city;

INSERT INTO named
SELECT b.`user`, i.name
FROM bids /*+ OPTIONS('scan.startup.mode' = 'latest-offset') */ AS b
JOIN items FOR SYSTEM_TIME AS OF b.seen AS i ON b.item = i.id;
END;
"""

JOBS = {"hive": HIVE_TABLES + HIVE, "spark": SPARK, "flink": FLINK}

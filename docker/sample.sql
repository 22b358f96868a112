-- Puts customers in MySQL and orders in S3, and joins them with the other data centre's nations.
CREATE TABLE IF NOT EXISTS mysql.shop.customers AS
SELECT custkey, name, nationkey FROM tpch.tiny.customer;

CREATE SCHEMA IF NOT EXISTS iceberg.shop;
CREATE TABLE IF NOT EXISTS iceberg.shop.orders AS
SELECT orderkey, custkey, orderdate FROM tpch.tiny.orders;

SELECT n.name AS nation, count(*) AS orders
FROM iceberg.shop.orders o
JOIN mysql.shop.customers c ON c.custkey = o.custkey
JOIN east.tpch.tiny.nation n ON n.nationkey = c.nationkey
GROUP BY 1
ORDER BY 2 DESC, 1
LIMIT 5;

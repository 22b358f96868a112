-- MySQL runs this at its first start.
CREATE DATABASE shop;
GRANT ALL ON shop.* TO tributary;

-- The catalog of the Iceberg tables, which the coordinators share.
CREATE DATABASE iceberg;
GRANT ALL ON iceberg.* TO tributary;

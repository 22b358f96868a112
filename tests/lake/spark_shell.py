"""Runs in Spark's own environment, and answers the requests that `conftest.py` sends it."""

import sys
import uuid
from multiprocessing.connection import Connection
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession

descriptor, metastore = sys.argv[1:]
jars = Path(pyspark.__file__).parents[1] / "snowpark_connect_deps_iceberg" / "jars"
settings = {
    "spark.driver.extraClassPath": next(jars.glob("iceberg-spark-runtime-3.5_2.12-*.jar")),
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": 2,
    "spark.sql.session.timeZone": "UTC",
    "spark.hadoop.hive.metastore.uris": metastore,
    "spark.hadoop.hive.exec.dynamic.partition.mode": "nonstrict",
    "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    "spark.sql.catalog.ice": "org.apache.iceberg.spark.SparkCatalog",
    "spark.sql.catalog.ice.type": "hive",
    "spark.sql.catalog.ice.cache-enabled": "false",
}
builder = SparkSession.builder.master("local[1]").enableHiveSupport()
spark = builder.config(map={key: str(value) for key, value in settings.items()}).getOrCreate()


def plain(value):
    if isinstance(value, dict):
        return {key: plain(part) for key, part in value.items()}
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(map(plain, value))
    return bytes(value) if isinstance(value, bytearray) else value


def sql(text):
    return plain(spark.sql(text).collect())


def delete_by_key(name, column, value):
    """Writes an equality delete, which Spark's SQL never does, with Iceberg's Java library."""
    iceberg = spark._jvm.org.apache.iceberg
    table = iceberg.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, name)
    key = table.schema().select([column])
    ids = spark.sparkContext._gateway.new_array(spark._jvm.int, 1)
    ids[0] = key.findField(column).fieldId()
    file = table.io().newOutputFile(f"{table.location()}/data/{uuid.uuid4()}")
    factory = iceberg.data.GenericAppenderFactory(table.schema(), table.spec(), ids, key, None)
    kind = iceberg.FileFormat.fromString(table.properties().get("write.format.default"))
    output = iceberg.encryption.EncryptedFiles.plainAsEncryptedOutput(file)
    writer = factory.newEqDeleteWriter(output, kind, None)
    record = iceberg.data.GenericRecord.create(key)
    record.setField(column, value)
    writer.write(record)
    writer.close()
    table.newRowDelta().addDeletes(writer.toDeleteFile()).commit()


def store_as_orc(schema, name):
    """Hive's `SET FILEFORMAT`, which Spark's SQL lacks."""
    hive = spark._jvm.org.apache.hadoop.hive
    settings = hive.conf.HiveConf()
    settings.set("hive.metastore.uris", metastore)
    client = hive.metastore.HiveMetaStoreClient(settings)
    table, package = client.getTable(schema, name), "org.apache.hadoop.hive.ql.io.orc"
    table.getSd().setInputFormat(f"{package}.OrcInputFormat")
    table.getSd().setOutputFormat(f"{package}.OrcOutputFormat")
    table.getSd().getSerdeInfo().setSerializationLib(f"{package}.OrcSerde")
    client.alter_table(schema, name, table)
    client.close()
    spark.catalog.refreshTable(f"{schema}.{name}")


calls = {call.__name__: call for call in (sql, delete_by_key, store_as_orc)}
with Connection(int(descriptor)) as requests:
    while request := requests.recv():
        call, *arguments = request
        try:
            requests.send((True, calls[call](*arguments)))
        except Exception as error:
            requests.send((False, str(error)[:3000]))

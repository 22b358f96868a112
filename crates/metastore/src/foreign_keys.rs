//! The keys of Trino and openLooKeng for a metastore that no reader here takes.

use tributary_config::ForeignKeys;

pub const FOREIGN_METASTORE_KEYS: ForeignKeys = ForeignKeys {
    without_effect: &[
        "hive.hide-delta-lake-tables",
        "hive.metastore-cache-",
        "hive.metastore-cache.",
        "hive.metastore-client-service-threads",
        "hive.metastore-db-",
        "hive.metastore-refresh-",
        "hive.metastore-stats-cache-ttl",
        "hive.metastore-write-batch-size",
        "hive.metastore.disable-location-checks",
        "hive.metastore.partition-batch-size.",
        "hive.metastore.thrift.assume-canonical-partition-keys",
        "hive.metastore.thrift.batch-fetch.enabled",
        "hive.metastore.thrift.client.backoff-scale-factor",
        "hive.metastore.thrift.client.connect-timeout",
        "hive.metastore.thrift.client.max-",
        "hive.metastore.thrift.client.min-backoff-delay",
        "hive.metastore.thrift.delegation-token.",
        "hive.metastore.thrift.delete-files-on-drop",
        "hive.metastore.thrift.txn-lock-max-wait",
        "hive.metastore.thrift.use-spark-table-statistics-fallback",
        "hive.metastore.thrift.write-statistics-threads",
        "hive.metastore.user",
        "hive.metastore.username",
        "hive.metastore.version-compatibility",
        "hive.per-transaction-",
        "hive.user-metastore-cache-",
    ],
    only_as: &[
        "hive.metastore.thrift.client.ssl.enabled=false",
        "hive.metastore.thrift.impersonation.enabled=false",
    ],
    refused: &[
        "hive.metastore.client.",
        "hive.metastore.glue.",
        "hive.metastore.http.",
        "hive.metastore.krb5.",
        "hive.metastore.service.principal",
        "hive.metastore.thrift.catalog-name",
        "hive.metastore.thrift.client.socks-proxy",
        "hive.metastore.thrift.client.ssl.",
    ],
};

//! The catalog's keys, and its session properties.

use std::num::NonZeroUsize;
use std::sync::Arc;

use tributary_config::{ConfigError, DataSize, Properties};
use tributary_lake::{FOREIGN_LAKE_KEYS, Lake, SplitLimits, Warehouse};
use tributary_metastore::{
    FOREIGN_METASTORE_KEYS, FileMetastore, Metastore, StorageFormat, ThriftMetastore,
};
use tributary_spi::{CatalogDefinition, Error, ErrorCode, Result, SessionProperty};

use crate::Hive;
use crate::cached_listing::Caches;
use crate::foreign_keys::FOREIGN_KEYS;
use crate::format::FileKind;

const METASTORE: &str = "hive.metastore";
const STORAGE_FORMAT: &str = "hive.storage-format";
const FILES_PER_SPLIT: usize = 64;
const TARGET_FILE_BYTES: u64 = 1 << 30;
const PARTITIONS_PER_SCAN: usize = 1_000_000;

/// What a key `hive.allow-…` can forbid.
const ABILITIES: [&str; 7] = [
    "add-column",
    "comment-column",
    "comment-table",
    "drop-column",
    "drop-table",
    "rename-column",
    "rename-table",
];

#[derive(Debug)]
pub struct Config {
    pub warehouse: Warehouse,
    pub storage_format: &'static StorageFormat,
    pub timestamp_digits: u8,
    pub orc_by_name: bool,
    pub parquet_by_name: bool,
    pub recursive: bool,
    pub ignore_absent_partitions: bool,
    pub max_partitions_per_scan: usize,
    pub target_file_bytes: u64,
    pub writes_external_tables: bool,
    pub bucket_pruning: SessionProperty,
    pub codec: SessionProperty,
    pub existing_partitions: SessionProperty,
    pub malformed_text: SessionProperty,
    pub immutable_partitions: bool,
    is_read_only: bool,
    forbidden: Vec<&'static str>,
}

impl Hive {
    pub fn new(definition: &CatalogDefinition) -> Result<Self, ConfigError> {
        let mut properties = Properties::new(&definition.file, definition.properties.clone());
        let limits = SplitLimits {
            bytes: properties
                .parsed("hive.max-split-size")?
                .map_or(SplitLimits::default().bytes, |DataSize(bytes)| bytes.max(1)),
            files: properties
                .parsed("hive.max-splits-to-group")?
                .map_or(FILES_PER_SPLIT, NonZeroUsize::get),
        };
        let lake = Arc::new(Lake::new(&mut properties, &definition.base_dir, limits)?);
        let config = Config::new(&mut properties, definition)?;
        let wants_server = properties.choice(METASTORE, [("thrift", true), ("file", false)])?;
        let metastore: Arc<dyn Metastore> =
            match (wants_server, ThriftMetastore::new(&mut properties)?) {
                (Some(true), None) => {
                    return Err(properties.invalid("hive.metastore.uri", "is required"));
                }
                (Some(false), Some(_)) => {
                    return Err(properties
                        .invalid(METASTORE, "cannot be file when 'hive.metastore.uri' is set"));
                }
                (_, Some(server)) => Arc::new(server),
                (_, None) => Arc::new(FileMetastore::new(
                    Arc::clone(&lake),
                    config.warehouse.root.clone(),
                )),
            };
        let caches = Arc::new(Caches::new(&mut properties)?);
        properties.finish_with(&[&FOREIGN_KEYS, &FOREIGN_METASTORE_KEYS, &FOREIGN_LAKE_KEYS])?;
        let config = Arc::new(config);
        Ok(Self {
            lake,
            metastore,
            config,
            caches,
        })
    }
}

impl Config {
    fn new(
        properties: &mut Properties,
        definition: &CatalogDefinition,
    ) -> Result<Self, ConfigError> {
        // The key sets the default, which is otherwise the first choice.
        let mut session_property =
            |name: &str, key: &str, choices: &'static [&'static str], description| {
                let name = format!("{}.{name}", definition.name);
                let mut property = SessionProperty {
                    name,
                    description,
                    choices,
                    default: choices[0],
                };
                if let Some(text) = properties.text(key) {
                    let problem = || {
                        properties.invalid(
                            key,
                            format_args!("must be {}, not '{text}'", choices.join(" or ")),
                        )
                    };
                    property.default = property.choice(&text).ok_or_else(problem)?;
                }
                Ok(property)
            };
        let bucket_pruning = session_property(
            "bucket_execution_enabled",
            "hive.bucket-execution",
            SessionProperty::FLAG,
            "Read only the buckets that a filter's values hash to",
        )?;
        let codec = session_property(
            "compression_codec",
            "hive.compression-codec",
            &["DEFAULT", "NONE", "SNAPPY", "LZ4", "ZSTD", "GZIP"],
            "Compression of new files",
        )?;
        let existing_partitions = session_property(
            "insert_existing_partitions_behavior",
            "hive.insert-existing-partitions-behavior",
            &["APPEND", "OVERWRITE", "ERROR"],
            "What INSERT does to a partition that exists",
        )?;
        let malformed_text = session_property(
            "malformed_text",
            "hive.malformed-text",
            &["FAIL", "NULL"],
            "Whether text that does not fit its table fails the query, or is NULL as in Hive",
        )?;

        let modes = ["allow-all", "legacy", "read-only"].map(|mode| (mode, mode));
        let security = properties.choice("hive.security", modes)?;
        let mut forbidden = Vec::new();
        for ability in ABILITIES {
            if properties.flag(&format!("hive.allow-{ability}"))? == Some(false) {
                forbidden.push(ability);
            }
        }
        let format = properties
            .text(STORAGE_FORMAT)
            .unwrap_or_else(|| "PARQUET".to_owned());
        let storage_format =
            StorageFormat::named(&format).filter(|it| FileKind::of_format(it).is_ok());
        Ok(Self {
            storage_format: storage_format.ok_or_else(|| {
                properties.invalid(
                    STORAGE_FORMAT,
                    format_args!("cannot be '{format}': {}", FileKind::SUPPORTED),
                )
            })?,
            warehouse: Warehouse::new(properties, "hive.metastore.catalog.dir", definition)?,
            timestamp_digits: properties
                .choice(
                    "hive.timestamp-precision",
                    [("MILLISECONDS", 3), ("MICROSECONDS", 6)],
                )?
                .unwrap_or(3),
            orc_by_name: properties
                .flag("hive.orc.use-column-names")?
                .unwrap_or(false),
            parquet_by_name: properties
                .flag("hive.parquet.use-column-names")?
                .unwrap_or(true),
            recursive: properties
                .flag("hive.recursive-directories")?
                .unwrap_or(false),
            ignore_absent_partitions: properties
                .flag("hive.ignore-absent-partitions")?
                .unwrap_or(false),
            max_partitions_per_scan: properties
                .parsed("hive.max-partitions-per-scan")?
                .unwrap_or(PARTITIONS_PER_SCAN),
            target_file_bytes: properties
                .parsed("hive.target-max-file-size")?
                .map_or(TARGET_FILE_BYTES, |DataSize(bytes)| bytes),
            writes_external_tables: properties
                .flag("hive.non-managed-table-writes-enabled")?
                .unwrap_or(false),
            immutable_partitions: properties
                .flag("hive.immutable-partitions")?
                .unwrap_or(false),
            is_read_only: security == Some("read-only"),
            forbidden,
            bucket_pruning,
            codec,
            existing_partitions,
            malformed_text,
        })
    }

    pub fn session_properties(&self) -> Vec<SessionProperty> {
        let all = [
            &self.bucket_pruning,
            &self.codec,
            &self.existing_partitions,
            &self.malformed_text,
        ];
        all.map(SessionProperty::clone).into()
    }

    /// `ability` may be one that has no key of its own.
    pub fn allow(&self, ability: &str) -> Result<()> {
        let reason = match self.forbidden.contains(&ability) {
            _ if self.is_read_only => "hive.security is read-only".to_owned(),
            true => format!("hive.allow-{ability} is false"),
            false => return Ok(()),
        };
        let message = format!(
            "Access Denied: Cannot {}, since {reason}",
            ability.replace('-', " ")
        );
        Err(Error::new(ErrorCode::PermissionDenied, message))
    }
}

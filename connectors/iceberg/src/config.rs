//! The catalog's keys, and its session properties.

use std::sync::Arc;
use std::time::Duration;

use tributary_config::{ConfigError, DataSize, Properties, TimeSpan};
use tributary_lake::{Codec, FOREIGN_LAKE_KEYS, Lake, Location, SplitLimits, Warehouse};
use tributary_metastore::FOREIGN_METASTORE_KEYS;
use tributary_spi::{CatalogDefinition, Error, ErrorCode, Result, SessionProperty};

use crate::foreign_keys::FOREIGN_KEYS;
use crate::metadata::MetadataFiles;
use crate::{Iceberg, catalog};

const CODEC: &str = "iceberg.compression-codec";
const BIN_LOCATION: &str = "iceberg.recycle-bin.location";
const FILES_PER_SPLIT: usize = 16;
const TARGET_FILE_BYTES: u64 = 1 << 30;

#[derive(Debug)]
pub struct Config {
    pub warehouse: Warehouse,
    pub file_format: &'static str,
    pub format_version: i64,
    pub codec: Codec,
    pub target_file_bytes: u64,
    pub unique_locations: bool,
    pub count_from_metadata: SessionProperty,
    /// Each with its key.
    pub least_snapshot_age: (&'static str, Duration),
    pub least_orphan_age: (&'static str, Duration),
    pub time_in_bin: Duration,
    /// For the entries of all tables, in place of a folder in each.
    pub bin_location: Option<Location>,
    /// Where `DROP TABLE` moves a table, in place of deleting it.
    pub bin_schema: Option<String>,
    is_read_only: bool,
}

impl Iceberg {
    pub fn new(definition: &CatalogDefinition) -> Result<Self, ConfigError> {
        let mut properties = Properties::new(&definition.file, definition.properties.clone());
        let limits = SplitLimits {
            files: FILES_PER_SPLIT,
            ..SplitLimits::default()
        };
        let lake = Arc::new(Lake::new(&mut properties, &definition.base_dir, limits)?);
        let config = Config::new(&mut properties, definition)?;
        let files = MetadataFiles::new(Arc::clone(&lake));
        let catalog = catalog::configured(&mut properties, definition, &files, &config.warehouse)?;
        properties.finish_with(&[&FOREIGN_KEYS, &FOREIGN_METASTORE_KEYS, &FOREIGN_LAKE_KEYS])?;
        Ok(Self {
            lake,
            files,
            catalog,
            config: Arc::new(config),
            turns: Arc::default(),
        })
    }
}

impl Config {
    fn new(
        properties: &mut Properties,
        definition: &CatalogDefinition,
    ) -> Result<Self, ConfigError> {
        let codec = properties
            .text(CODEC)
            .map(|name| Codec::named(&name))
            .transpose();
        let codec = codec
            .map_err(|_| properties.invalid(CODEC, "must be NONE, SNAPPY, LZ4, ZSTD or GZIP"))?;
        let security = [
            ("allow_all", false),
            ("allow-all", false),
            ("read_only", true),
            ("read-only", true),
        ];
        let bin_location = properties
            .text(BIN_LOCATION)
            .map(|it| Location::parse(&it, &definition.base_dir));
        let bin_location = bin_location
            .transpose()
            .map_err(|problem| properties.invalid(BIN_LOCATION, problem))?;
        // Trino has spelled these in two ways.
        let mut days = |keys: &[&'static str], usual: u64| {
            let mut found = (keys[0], Duration::from_secs(usual * 86_400));
            for key in keys {
                found = properties
                    .parsed(key)?
                    .map_or(found, |TimeSpan(time)| (*key, time));
            }
            Ok::<_, ConfigError>(found)
        };
        Ok(Self {
            least_snapshot_age: days(
                &[
                    "iceberg.expire-snapshots.min-retention",
                    "iceberg.expire_snapshots.min-retention",
                ],
                7,
            )?,
            least_orphan_age: days(
                &[
                    "iceberg.remove-orphan-files.min-retention",
                    "iceberg.remove_orphan_files.min-retention",
                ],
                7,
            )?,
            time_in_bin: days(&["iceberg.recycle-bin.retention"], 3)?.1,
            bin_location,
            bin_schema: properties
                .text("iceberg.recycle-bin.schema")
                .map(|it| it.to_lowercase()),
            warehouse: Warehouse::new(
                properties,
                "iceberg.jdbc-catalog.default-warehouse-dir",
                definition,
            )?,
            file_format: properties
                .choice(
                    "iceberg.file-format",
                    [("parquet", "PARQUET"), ("orc", "ORC")],
                )?
                .unwrap_or("PARQUET"),
            format_version: properties
                .choice("iceberg.format-version", [("1", 1), ("2", 2)])?
                .unwrap_or(2),
            codec: codec.unwrap_or(Codec::Zstd),
            target_file_bytes: properties
                .parsed("iceberg.target-max-file-size")?
                .map_or(TARGET_FILE_BYTES, |DataSize(bytes)| bytes),
            unique_locations: properties
                .flag("iceberg.unique-table-location")?
                .unwrap_or(true),
            is_read_only: properties
                .choice("iceberg.security", security)?
                .unwrap_or(false),
            count_from_metadata: SessionProperty {
                name: format!("{}.count_from_metadata", definition.name),
                description: "Take a file's row count from its manifest when a query needs nothing else of it",
                choices: SessionProperty::FLAG,
                default: "true",
            },
        })
    }

    pub fn allow_changes(&self) -> Result<()> {
        let message = "Access Denied: Cannot change anything, since iceberg.security is read-only";
        match self.is_read_only {
            true => Err(Error::new(ErrorCode::PermissionDenied, message)),
            false => Ok(()),
        }
    }
}

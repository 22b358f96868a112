//! The files that a table refers to.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tributary_spi::Result;

use crate::Iceberg;
use crate::manifest::Entry;
use crate::metadata::Metadata;

/// The size of each by its path, or 0 where metadata does not tell it.
pub type Files = HashMap<String, u64>;

/// A path has several spellings, as `s3a` for `s3`, so files are told apart by their names alone.
/// That can only keep one too many.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

impl Iceberg {
    /// The data and delete files of the current snapshot.
    pub async fn live_entries(&self, table: &Metadata) -> Result<Vec<Arc<Entry>>> {
        let manifests = self
            .files
            .manifests(table, table.current_snapshot_id())
            .await?;
        let entries = self
            .files
            .entries_of_all(table, manifests.iter().collect())
            .await?;
        Ok(entries
            .iter()
            .flat_map(|it| it.iter())
            .filter(|it| it.is_live())
            .cloned()
            .collect())
    }

    pub async fn files_of(&self, table: &Metadata, snapshots: &HashSet<i64>) -> Result<Files> {
        let (mut files, mut manifests) = (Files::new(), HashMap::new());
        for id in snapshots {
            for manifest in self.files.manifests(table, Some(*id)).await?.iter() {
                if !manifests.contains_key(&manifest.path) {
                    manifests.insert(manifest.path.clone(), manifest.clone());
                }
            }
            files.insert(table.snapshot(*id)?.manifest_list().to_owned(), 0);
        }
        for (path, manifest) in manifests {
            let entries = self.files.entries(table, &manifest).await?;
            files.extend(
                entries
                    .iter()
                    .filter(|it| it.is_live())
                    .map(|it| (it.file.path.clone(), it.file.size)),
            );
            files.insert(path, manifest.length as u64);
        }
        let statistics = table
            .statistics_iter()
            .map(|it| (it.snapshot_id, &it.statistics_path, it.file_size_in_bytes));
        let of_partitions = table
            .partition_statistics_iter()
            .map(|it| (it.snapshot_id, &it.statistics_path, it.file_size_in_bytes));
        let own = statistics
            .chain(of_partitions)
            .filter(|(id, ..)| snapshots.contains(id));
        files.extend(own.map(|(_, path, size)| (path.clone(), size as u64)));
        Ok(files)
    }

    /// The name of every file that it needs, for any snapshot.
    pub async fn needed_names(&self, table: &Metadata) -> Result<HashSet<String>> {
        let all = table.snapshots().map(|it| it.snapshot_id()).collect();
        let files = self.files_of(table, &all).await?;
        let logged = table.metadata_log().iter().map(|it| &it.metadata_file);
        let statistics = table.statistics_iter().map(|it| &it.statistics_path);
        let paths = files
            .keys()
            .chain(logged)
            .chain(statistics)
            .chain(&table.file);
        Ok(paths.map(|it| file_name(it).to_owned()).collect())
    }
}

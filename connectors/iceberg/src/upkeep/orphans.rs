//! `remove_orphan_files`

use tributary_lake::Location;
use tributary_spi::{Error, Finding, Result};

use super::Call;
use super::bin::{Entry, allow_cleaning};
use super::reach::{Files, file_name};
use crate::Iceberg;

/// A catalog that is only a folder keeps its pointer there.
const VERSION_HINT: &str = "version-hint.text";

impl Iceberg {
    pub async fn remove_orphans(&self, mut call: Call<'_>) -> Result<Vec<Finding>> {
        let (cutoff, storage) = (
            call.cutoff(self.config.least_orphan_age)?,
            self.lake.storage(),
        );
        allow_cleaning(&call.table.metadata)?;
        let mut listed = Vec::new();
        for kind in ["data", "metadata"] {
            let folder = Location::in_metadata(call.table.metadata.location())?.join(kind)?;
            if storage.entry(&folder).await?.is_some() {
                listed.extend(storage.walk(&folder).await?);
            }
        }
        // Only now, so that it has whatever was committed while they were listed.
        let table = self.require(&call.table.handle.name).await?.metadata;
        let mut known = self.needed_names(&table).await?;
        for entry in self.bin_entries(&table).await? {
            known.extend(entry.files.keys().map(|it| file_name(it).to_owned()));
        }
        listed
            .retain(|it| !known.contains(it.location.name()) && it.location.name() != VERSION_HINT);
        let (mut orphans, mut described) = (Files::new(), Vec::new());
        for file in listed {
            let name = file.location.name();
            described.extend(
                name.ends_with(".metadata.json")
                    .then(|| file.location.uri()),
            );
            if storage
                .modified(&file)
                .await?
                .is_some_and(|time| time < cutoff)
            {
                orphans.insert(file.location.uri(), file.size);
            }
        }
        for file in described {
            // One that a failed commit has left may be cut short.
            if self
                .files
                .metadata(&file)
                .await
                .is_ok_and(|it| it.uuid() != table.uuid())
            {
                return Err(Error::not_supported(format!(
                    "Another table shares this one's folder, and its files would be taken for orphans: {file}"
                )));
            }
        }
        if orphans.is_empty() {
            return Ok(Vec::new());
        }
        let entry = Entry::new("remove_orphan_files", orphans);
        if !call.is_dry {
            self.put_in_bin(&table, &entry).await?;
        }
        let files = entry.files.iter().map(|(path, size)| Finding {
            action: "remove",
            item: path.clone(),
            files: 1,
            bytes: *size,
            score: None,
        });
        Ok(files.chain([entry.finding(call.is_dry)]).collect())
    }
}

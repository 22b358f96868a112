//! `ANALYZE`: theta sketches of distinct values, kept in a Puffin file.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use datasketches::hash::value::raw_bytes;
use datasketches::theta::{CompactThetaSketch, ThetaSketchBuilder, ThetaUnionBuilder};
use futures::TryStreamExt;
use iceberg::puffin::APACHE_DATASKETCHES_THETA_V1;
use iceberg::spec::{BlobMetadata, Snapshot, StatisticsFile};
use serde_json::json;
use tributary_spi::{BatchStream, Error, ErrorCode, Result, Session, SqlType};
use uuid::Uuid;

use crate::Iceberg;
use crate::table::OpenTable;
use crate::transform::for_each_encoded;
use crate::write::Fragment;

const MAGIC: &[u8] = b"PFA1";
const NO_FLAGS: [u8; 4] = [0; 4];
const DISTINCT: &str = "ndv";

pub async fn sketch(columns: &[(i32, SqlType)], mut rows: BatchStream) -> Result<Vec<Fragment>> {
    let mut sketches = Vec::new();
    for (position, (id, ty)) in columns
        .iter()
        .enumerate()
        .filter(|(_, (_, ty))| !ty.arrow_type().is_nested())
    {
        sketches.push((
            position,
            *id,
            ty,
            ThetaSketchBuilder::default()
                .build()
                .map_err(Error::internal)?,
        ));
    }
    while let Some(batch) = rows.try_next().await? {
        for (position, _, ty, sketch) in &mut sketches {
            for_each_encoded(batch.column(*position), ty, &mut |value| {
                value
                    .into_iter()
                    .for_each(|it| sketch.update(raw_bytes::from_slice(it)))
            })?;
        }
    }
    Ok(sketches
        .into_iter()
        .map(|(_, id, _, it)| {
            Fragment::Sketch(id, BASE64_STANDARD.encode(it.compact(true).serialize()))
        })
        .collect())
}

/// From the latest snapshot in the table's past that has a count.
pub fn distinct_values(table: &OpenTable, field: i32) -> Option<u64> {
    table.metadata.statistics_iter().next()?;
    let files = table
        .metadata
        .lineage(table.handle.snapshot)
        .filter_map(|it| table.metadata.statistics_for_snapshot(it.snapshot_id()));
    let mut blobs = files
        .flat_map(|it| &it.blob_metadata)
        .filter(|it| it.r#type == APACHE_DATASKETCHES_THETA_V1 && it.fields == [field]);
    blobs.find_map(|it| it.properties.get(DISTINCT)?.parse().ok())
}

impl Iceberg {
    pub async fn commit_statistics(
        &self,
        session: &Session,
        table: &OpenTable,
        fragments: Vec<Fragment>,
    ) -> Result<()> {
        let Some(snapshot) = table.handle.snapshot else {
            return Ok(());
        };
        let path = format!(
            "{}/{}.stats",
            table.metadata.folder("metadata"),
            Uuid::new_v4()
        );
        let (statistics, content) = puffin(
            path.clone(),
            table.metadata.snapshot(snapshot)?,
            united(fragments)?,
        );
        self.files.put(&path, content).await?;
        let commit = async {
            let mut attempts = self.attempts(session, table).await?;
            loop {
                let base = attempts.next().await?;
                if attempts
                    .commit(&base, base.builder().set_statistics(statistics.clone()))
                    .await?
                {
                    return Ok::<_, Error>(());
                }
            }
        };
        let outcome = commit.await;
        if outcome
            .as_ref()
            .is_err_and(|error| error.code != ErrorCode::OutcomeUnknown)
        {
            self.files.discard(&[path]).await;
        }
        outcome
    }
}

fn united(fragments: Vec<Fragment>) -> Result<BTreeMap<i32, CompactThetaSketch>> {
    let mut unions = BTreeMap::new();
    for fragment in fragments {
        if let Fragment::Sketch(id, text) = fragment {
            let sketch = CompactThetaSketch::deserialize(
                &BASE64_STANDARD.decode(text).map_err(Error::internal)?,
            )
            .map_err(Error::internal)?;
            let empty = ThetaUnionBuilder::default()
                .build()
                .map_err(Error::internal)?;
            unions
                .entry(id)
                .or_insert(empty)
                .update(&sketch)
                .map_err(Error::internal)?;
        }
    }
    Ok(unions
        .into_iter()
        .map(|(id, union)| (id, union.to_sketch(true)))
        .collect())
}

fn puffin(
    path: String,
    snapshot: &Snapshot,
    sketches: BTreeMap<i32, CompactThetaSketch>,
) -> (StatisticsFile, Vec<u8>) {
    let (mut content, mut blobs, mut listed) = (MAGIC.to_vec(), Vec::new(), Vec::new());
    for (id, sketch) in sketches {
        let blob = BlobMetadata {
            r#type: APACHE_DATASKETCHES_THETA_V1.to_owned(),
            snapshot_id: snapshot.snapshot_id(),
            sequence_number: snapshot.sequence_number(),
            fields: vec![id],
            properties: [(
                DISTINCT.to_owned(),
                (sketch.estimate().round() as u64).to_string(),
            )]
            .into(),
        };
        let (mut entry, bytes) = (json!(blob), sketch.serialize());
        (entry["offset"], entry["length"]) = (content.len().into(), bytes.len().into());
        content.extend(bytes);
        listed.push(entry);
        blobs.push(blob);
    }
    let payload = json!({"blobs": listed, "properties": {"created-by": "Tributary"}}).to_string();
    let footer = [
        MAGIC,
        payload.as_bytes(),
        &(payload.len() as u32).to_le_bytes(),
        &NO_FLAGS,
        MAGIC,
    ]
    .concat();
    content.extend(&footer);
    let file = StatisticsFile {
        snapshot_id: snapshot.snapshot_id(),
        statistics_path: path,
        file_size_in_bytes: content.len() as i64,
        file_footer_size_in_bytes: footer.len() as i64,
        key_metadata: None,
        blob_metadata: blobs,
    };
    (file, content)
}

//! Shows files to their indexes: their values to build one, and their keys to be pruned by one.

use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use sha2::{Digest, Sha256};
use tributary_spi::{
    ColumnKey, Error, FilePruner, ListedFile, LiveConstraint, ReadRequest, Result, Scan, Selection,
    Split, StoredColumn, StoredFiles,
};

use crate::row_groups::statistics;
use crate::{DataFile, Format, Lake, Piece};

/// How many files a pruner is shown at once.
const FILES_PER_LOOK: usize = 256;

/// What the keys of one column share, whatever the file.
struct Keys {
    column: usize,
    name_and_type: Option<(String, String)>,
}

impl Keys {
    fn new(scan: &Scan, column: usize) -> Self {
        let found = scan.table.columns.get(column);
        Self {
            column,
            name_and_type: found.map(|it| (it.name.clone(), it.ty.to_string())),
        }
    }

    /// Indexes store it, so what goes into it never changes. The values of a text file depend on
    /// settings besides, so it has none.
    fn of(&self, file: &DataFile) -> Option<ColumnKey> {
        let (name, ty) = self.name_and_type.as_ref()?;
        if !matches!(file.format, Format::Parquet | Format::Orc) || !file.stores(self.column) {
            return None;
        }
        let mut digest = Sha256::new();
        let mut add = |part: &[u8]| {
            digest.update(part);
            digest.update([0]);
        };
        file.entry.identify(&mut add);
        add(ty.as_bytes());
        file.matching.identify(self.column, name, &mut add);
        digest.finalize().first_chunk().copied().map(ColumnKey)
    }
}

/// The files that may have rows for the scan, each with what to read of it.
pub(crate) fn selected(
    files: BoxStream<'static, Result<Arc<DataFile>>>,
    scan: &Scan,
    constraint: LiveConstraint,
) -> BoxStream<'static, Result<(DataFile, Selection)>> {
    let Some(pruner) = constraint.pruner() else {
        let whole = move |file: Arc<DataFile>| {
            (constraint.admits(&file.known())).then(|| (Arc::unwrap_or_clone(file), Selection::All))
        };
        return files
            .try_filter_map(move |file| std::future::ready(Ok(whole(file))))
            .boxed();
    };
    let keys = pruner.columns().iter();
    let keys: Arc<[_]> = keys.map(|column| Keys::new(scan, *column)).collect();
    let looks = files.ready_chunks(FILES_PER_LOOK).then(move |files| {
        look_at(
            files,
            Arc::clone(&pruner),
            Arc::clone(&keys),
            constraint.clone(),
        )
    });
    looks
        .map_ok(|kept| stream::iter(kept).map(Ok))
        .try_flatten()
        .boxed()
}

async fn look_at(
    files: Vec<Result<Arc<DataFile>>>,
    pruner: Arc<dyn FilePruner>,
    keys: Arc<[Keys]>,
    constraint: LiveConstraint,
) -> Result<Vec<(DataFile, Selection)>> {
    let (mut admitted, mut listed) = (
        Vec::with_capacity(files.len()),
        Vec::with_capacity(files.len()),
    );
    let current = constraint.current();
    for file in files {
        let file = file?;
        let known = file.known_for(&current);
        if constraint.admits(&known) {
            let keys = keys.iter().map(|keys| keys.of(&file)).collect();
            listed.push(ListedFile { keys, known });
            admitted.push(file);
        }
    }
    let selections = pruner.select(&listed, &current).await;
    if selections.len() != admitted.len() {
        return Err(Error::internal("An index has passed over a file"));
    }
    let chosen = admitted.into_iter().zip(selections);
    Ok(chosen
        .filter(|(_, selection)| *selection != Selection::Nothing)
        .map(|(file, selection)| (Arc::unwrap_or_clone(file), selection))
        .collect())
}

impl StoredFiles for Lake {
    fn prefers_workers(&self) -> bool {
        self.storage.prefers_workers()
    }

    fn stored_columns(
        self: Arc<Self>,
        request: &ReadRequest,
        split: &Split,
    ) -> BoxStream<'static, Result<StoredColumn>> {
        let plain = Scan::new(
            Arc::clone(&request.scan.table),
            request.scan.columns.clone(),
        );
        let request = ReadRequest {
            scan: Arc::new(plain),
            predicate: None,
            sieves: Vec::new(),
            ..request.clone()
        };
        let pieces = split.handle.decode::<Vec<Piece>>();
        Box::pin(async_stream::try_stream! {
            for Piece { file, .. } in pieces? {
                let key = request.scan.columns.first().and_then(|it| Keys::new(&request.scan, *it).of(&file));
                let Some((key, footer)) = key.zip(statistics(&self.storage, &file).await?) else { continue };
                let group_rows = footer.sizes().into_iter().map(|(rows, _)| rows).collect();
                let values = Arc::clone(&self).read_piece(request.clone(), Piece::whole(file));
                yield StoredColumn { key, group_rows, values };
            }
        })
    }
}

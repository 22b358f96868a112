//! Gets, puts and deletes of many rows, in one request for each region.

use std::collections::HashMap;

use bytes::Bytes;
use futures::{StreamExt, stream};
use itertools::Itertools;
use prost::Message;

use super::connection::{Reply, Service};
use super::fault::Retries;
use super::messages::{
    Action, CellValue, FamilyValues, Get, MultiReply, MultiRequest, Mutation, Named, RegionActions,
};
use super::regions::{Region, position_of};
use super::{Client, Fault, Place, Result, Selection, TableId};

const PUT: i32 = 2;
const DELETE: i32 = 3;
const ALL_VERSIONS: i32 = 1;
const REGIONS_AT_ONCE: usize = 4;

/// Changes to rows, of which the last for each row counts: a server would give them all one
/// timestamp, and mix them.
#[derive(Default)]
pub struct Changes {
    by_row: HashMap<Bytes, Vec<Mutation>>,
    bytes: usize,
}

impl Changes {
    pub fn delete_row(&mut self, row: Bytes) {
        self.replace(row, [(DELETE, Vec::new())]);
    }

    /// A cell with no value is deleted.
    pub fn set_cells<'a>(
        &mut self,
        row: Bytes,
        cells: impl IntoIterator<Item = (Place<'a>, Option<Bytes>)>,
    ) {
        let (mut put, mut deleted) = (Vec::<FamilyValues>::new(), Vec::new());
        for ((family, qualifier), value) in cells {
            let families = if value.is_some() {
                &mut put
            } else {
                &mut deleted
            };
            let cell = CellValue {
                qualifier: Bytes::copy_from_slice(qualifier.as_bytes()),
                delete_kind: value.is_none().then_some(ALL_VERSIONS),
                value,
            };
            match families.iter_mut().find(|it| it.family == family) {
                Some(values) => values.cells.push(cell),
                None => families.push(FamilyValues {
                    family: Bytes::copy_from_slice(family.as_bytes()),
                    cells: vec![cell],
                }),
            }
        }
        // A delete that named no cell would take the row.
        let both = [(PUT, put), (DELETE, deleted)];
        self.replace(row, both.into_iter().filter(|(_, it)| !it.is_empty()));
    }

    fn replace(&mut self, row: Bytes, parts: impl IntoIterator<Item = (i32, Vec<FamilyValues>)>) {
        let mutations = Vec::from_iter(parts.into_iter().map(|(kind, families)| Mutation {
            row: row.clone(),
            kind,
            families,
        }));
        self.bytes += mutations.iter().map(Message::encoded_len).sum::<usize>();
        self.by_row.insert(row, mutations);
    }

    pub fn rows(&self) -> usize {
        self.by_row.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// For [`Client::change`], on this node or another.
    pub fn encode(self) -> Bytes {
        let actions = self.by_row.into_values().flatten().map(|mutation| Action {
            mutation: Some(mutation),
            ..Action::default()
        });
        let batch = RegionActions {
            actions: actions.collect(),
            ..RegionActions::default()
        };
        batch.encode_to_vec().into()
    }
}

impl Client {
    pub async fn change(&self, table: &TableId, changes: Bytes) -> Result<()> {
        let actions = RegionActions::decode(changes)?.actions;
        self.run_all(table, actions).await.map(drop)
    }

    /// Blocks of the [`super::cells`] of those rows that exist.
    pub async fn get(
        &self,
        table: &TableId,
        rows: Vec<Bytes>,
        selection: &Selection,
    ) -> Result<Vec<Bytes>> {
        let action = |row| Action {
            get: Some(Get {
                row,
                columns: selection.columns.clone(),
                filter: selection.filter.clone(),
            }),
            ..Action::default()
        };
        let actions = rows.into_iter().map(action).collect();
        self.run_all(table, actions).await
    }

    async fn run_all(&self, table: &TableId, mut pending: Vec<Action>) -> Result<Vec<Bytes>> {
        let (mut blocks, mut retries) = (Vec::new(), Retries::default());
        loop {
            let before = pending.len();
            let Err(fault) = self.run_once(table, &mut pending, &mut blocks).await else {
                return Ok(blocks);
            };
            if pending.len() < before {
                retries = Retries::default();
            }
            self.forget_regions(table);
            retries.after(fault, &self.settings).await?;
        }
    }

    /// Leaves those actions pending that have failed.
    async fn run_once(
        &self,
        table: &TableId,
        pending: &mut Vec<Action>,
        blocks: &mut Vec<Bytes>,
    ) -> Result<()> {
        let regions = self.regions(table).await?;
        let by_region = pending.drain(..).into_group_map_by(|action| {
            let row = action.get.as_ref().map(|get| &get.row);
            let row = row.or(action.mutation.as_ref().map(|mutation| &mutation.row));
            position_of(&regions, row.map_or(&[], |row| row))
        });
        let requests = by_region.into_iter().map(|(position, mut actions)| {
            let region = &regions[position];
            async move {
                let mut block = Bytes::new();
                let outcome = self.run_in(region, &mut actions, &mut block).await;
                (outcome, actions, block)
            }
        });
        let mut replies = stream::iter(Vec::from_iter(requests)).buffer_unordered(REGIONS_AT_ONCE);
        let mut all = Ok(());
        while let Some((outcome, failed, block)) = replies.next().await {
            pending.extend(failed);
            blocks.push(block);
            all = all.and(outcome);
        }
        all
    }

    /// Takes out the actions that have succeeded.
    async fn run_in(
        &self,
        region: &Region,
        actions: &mut Vec<Action>,
        block: &mut Bytes,
    ) -> Result<()> {
        let to = (region.server()?, Service::Client);
        for (action, index) in actions.iter_mut().zip(0..) {
            action.index = index;
        }
        let request = MultiRequest {
            regions: vec![RegionActions {
                region: region.id(),
                actions: std::mem::take(actions),
            }],
        };
        let reply = self.connections.call(to, "Multi", &request).await;
        actions.extend(request.regions.into_iter().flat_map(|it| it.actions));
        let Reply::<MultiReply> { message, cells } = reply?;
        let outcome = message.regions.into_iter().next().unwrap_or_default();
        if let Some(exception) = &outcome.exception {
            return Err(thrown(exception));
        }
        *block = cells;
        let (mut is_done, mut failure) = (vec![false; actions.len()], None);
        for one in &outcome.outcomes {
            match (&one.exception, is_done.get_mut(one.index() as usize)) {
                (None, Some(is_done)) => *is_done = true,
                (exception, _) => failure = failure.or(exception.as_ref()),
            }
        }
        actions.retain(|action| !is_done[action.index as usize]);
        match failure {
            Some(exception) => Err(thrown(exception)),
            None if actions.is_empty() => Ok(()),
            None => Err(Fault::malformed("a batch's reply that leaves rows out")),
        }
    }
}

fn thrown(exception: &Named) -> Fault {
    let trace = String::from_utf8_lossy(exception.value());
    Fault::thrown(&exception.name, &trace, false)
}

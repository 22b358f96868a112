//! What a worker asks of the coordinator of a query.

use async_trait::async_trait;
use tonic::Status;
use tributary_exec::{
    Assignment, KeyReport, PeerChannel, Peers, Scheduler, Work, filters_from_proto,
    filters_to_proto, from_status,
};
use tributary_proto::coordinator_client::CoordinatorClient;
use tributary_proto::{
    Announcement, AnnouncementReply, CatalogsRequest, KeysRequest, SplitRequest,
};
use tributary_spi::{CatalogDefinition, Error, Result, ipc};
use url::Url;

pub(crate) struct CoordinatorLink {
    pub url: Url,
    client: CoordinatorClient<PeerChannel>,
}

impl CoordinatorLink {
    pub fn new(peers: &Peers, url: Url) -> Result<Self> {
        Ok(Self::over(peers.channel(&url)?, url))
    }

    pub fn for_announcements(peers: &Peers, url: Url) -> Result<Self> {
        Ok(Self::over(peers.control_channel(&url)?, url))
    }

    fn over(channel: PeerChannel, url: Url) -> Self {
        let client = CoordinatorClient::new(channel).max_decoding_message_size(usize::MAX);
        Self { url, client }
    }

    pub async fn announce(&self, announcement: Announcement) -> Result<AnnouncementReply> {
        self.reply(self.client.clone().announce(announcement).await)
    }

    pub async fn catalogs(&self, version: u64) -> Result<Vec<CatalogDefinition>> {
        let reply = self.reply(
            self.client
                .clone()
                .get_catalogs(CatalogsRequest { version })
                .await,
        )?;
        reply
            .definitions
            .iter()
            .map(|json| serde_json::from_slice(json).map_err(Error::internal))
            .collect()
    }

    fn reply<T>(&self, reply: Result<tonic::Response<T>, Status>) -> Result<T> {
        reply
            .map(tonic::Response::into_inner)
            .map_err(|status| from_status(&status, &self.url))
    }
}

#[async_trait]
impl Scheduler for CoordinatorLink {
    async fn next_splits(&self, request: SplitRequest) -> Result<Assignment> {
        let reply = self.reply(self.client.clone().next_split(request).await)?;
        let splits = reply.splits.iter().map(|json| {
            serde_json::from_slice(json)
                .map(Work::Split)
                .map_err(Error::internal)
        });
        let rows = reply
            .rows
            .iter()
            .map(|stream| ipc::decode(stream).map(Work::Rows));
        let work = splits.chain(rows).collect::<Result<_>>()?;
        Ok(Assignment {
            work,
            filters: filters_from_proto(reply.filters)?,
        })
    }

    async fn report_keys(&self, report: KeyReport) -> Result<()> {
        let request = KeysRequest {
            query_id: report.query_id,
            part: report.part,
            parts: report.parts,
            filters: filters_to_proto(&report.filters)?,
        };
        self.reply(self.client.clone().report_keys(request).await)
            .map(drop)
    }
}

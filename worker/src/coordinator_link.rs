//! What a worker asks of the coordinator of a query.

use async_trait::async_trait;
use tonic::Status;
use tributary_exec::{PeerChannel, Peers, SplitSource, Work, from_status};
use tributary_proto::coordinator_client::CoordinatorClient;
use tributary_proto::{
    Announcement, AnnouncementReply, CatalogsRequest, SplitRequest, split_reply,
};
use tributary_spi::{CatalogDefinition, Error, Result, ipc};
use url::Url;

pub(crate) struct CoordinatorLink {
    pub url: Url,
    client: CoordinatorClient<PeerChannel>,
}

impl CoordinatorLink {
    pub fn new(peers: &Peers, url: Url) -> Result<Self> {
        Ok(Self {
            client: CoordinatorClient::new(peers.channel(&url)?)
                .max_decoding_message_size(usize::MAX),
            url,
        })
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
impl SplitSource for CoordinatorLink {
    async fn next(&self, request: SplitRequest) -> Result<Option<Work>> {
        Ok(
            match self
                .reply(self.client.clone().next_split(request).await)?
                .work
            {
                None => None,
                Some(split_reply::Work::Split(json)) => Some(Work::Split(
                    serde_json::from_slice(&json).map_err(Error::internal)?,
                )),
                Some(split_reply::Work::Rows(stream)) => Some(Work::Rows(ipc::decode(&stream)?)),
            },
        )
    }
}

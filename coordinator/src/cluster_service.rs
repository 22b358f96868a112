//! The gRPC service that workers call.

use std::sync::Arc;

use tonic::{Request, Response, Status};
use tributary_exec::{KeyReport, Scheduler, Work, filters_from_proto, filters_to_proto, to_status};
use tributary_proto::coordinator_server::{self, CoordinatorServer};
use tributary_proto::{
    Announcement, AnnouncementReply, CatalogsReply, CatalogsRequest, KeysReply, KeysRequest,
    SplitReply, SplitRequest,
};
use tributary_spi::{Error, ErrorCode, Result, ipc};

use crate::Coordinator;
use crate::execution::Execution;
use crate::split_queue::SplitQueues;

pub struct ClusterService(Arc<Coordinator>);

pub fn cluster_service(coordinator: Arc<Coordinator>) -> CoordinatorServer<ClusterService> {
    CoordinatorServer::new(ClusterService(coordinator)).max_decoding_message_size(usize::MAX)
}

impl ClusterService {
    /// A task of an earlier attempt finds nothing.
    fn execution(&self, id: &str) -> Option<Arc<Execution>> {
        let query = self.0.query(id.split('.').next()?)?;
        query.execution().filter(|execution| execution.id == id)
    }

    fn announce(&self, announcement: Announcement) -> Result<AnnouncementReply> {
        let (ours, theirs) = (&self.0.config.environment, &announcement.environment);
        if ours != theirs {
            return Err(Error::configuration(format!(
                "The coordinator's node.environment is '{ours}', and the worker's is '{theirs}'"
            )));
        }
        if self.0.config.security.encrypts_peers && !announcement.grpc_uri.starts_with("https:") {
            return Err(Error::configuration(
                "The coordinator has internal-communication.https.required, and the worker has no TLS",
            ));
        }
        let member = self.0.members.announce(&announcement)?;
        let peers = self.0.peers.all().into_iter();
        let mut reply = AnnouncementReply {
            coordinators: peers.flat_map(|it| it.grpc_uri).map(Into::into).collect(),
            ..AnnouncementReply::default()
        };
        for report in announcement.queries {
            match self
                .execution(&report.query_id)
                .filter(|execution| !execution.has_ended())
            {
                Some(execution) => execution.record(report),
                None => reply.ended_queries.push(report.query_id),
            }
        }
        if let Some(address) = member.grpc_uri.filter(|_| member.leaving) {
            reply.needed = self
                .0
                .live_queries()
                .iter()
                .any(|query| query.may_use(&address));
            if !reply.needed {
                self.0.members.remove(&member.node_id);
            }
        }
        Ok(reply)
    }

    fn queues(&self, query_id: &str) -> Result<Arc<SplitQueues>> {
        let queues = self
            .execution(query_id)
            .and_then(|execution| execution.splits());
        queues.ok_or_else(|| Error::new(ErrorCode::RemoteTaskError, "The query has ended"))
    }

    async fn report_keys(&self, request: KeysRequest) -> Result<()> {
        let queues = self.queues(&request.query_id)?;
        let reported = self.0.spawn_cpu(async move {
            let KeysRequest {
                query_id,
                part,
                parts,
                filters,
            } = request;
            let filters = filters_from_proto(filters)?;
            queues
                .report_keys(KeyReport {
                    query_id,
                    part,
                    parts,
                    filters,
                })
                .await
        });
        reported.await.map_err(Error::internal)?
    }

    async fn next_split(&self, request: SplitRequest) -> Result<SplitReply> {
        let queues = self.queues(&request.query_id)?;
        let encoded = self.0.spawn_cpu(async move {
            let assignment = queues.for_worker(request).await?;
            let mut reply = SplitReply {
                filters: filters_to_proto(&assignment.filters)?,
                ..SplitReply::default()
            };
            for work in assignment.work {
                match work {
                    Work::Split(split) => reply
                        .splits
                        .push(serde_json::to_vec(&split).map_err(Error::internal)?.into()),
                    Work::Rows(batches) => {
                        let schema = batches.first().map_or_else(
                            || Arc::new(arrow::datatypes::Schema::empty()),
                            |batch| batch.schema(),
                        );
                        reply.rows.push(ipc::encode(&schema, &batches)?);
                    }
                }
            }
            Ok(reply)
        });
        encoded.await.map_err(Error::internal)?
    }

    fn catalogs(&self, version: u64) -> Result<CatalogsReply> {
        let definitions = self.0.catalogs.definitions(version)?;
        let definitions = definitions.iter().map(serde_json::to_vec);
        Ok(CatalogsReply {
            definitions: definitions
                .collect::<Result<_, _>>()
                .map_err(Error::internal)?,
        })
    }
}

#[tonic::async_trait]
impl coordinator_server::Coordinator for ClusterService {
    async fn announce(
        &self,
        request: Request<Announcement>,
    ) -> Result<Response<AnnouncementReply>, Status> {
        self.announce(request.into_inner())
            .map(Response::new)
            .map_err(to_status)
    }

    async fn get_catalogs(
        &self,
        request: Request<CatalogsRequest>,
    ) -> Result<Response<CatalogsReply>, Status> {
        self.catalogs(request.into_inner().version)
            .map(Response::new)
            .map_err(to_status)
    }

    async fn next_split(
        &self,
        request: Request<SplitRequest>,
    ) -> Result<Response<SplitReply>, Status> {
        self.next_split(request.into_inner())
            .await
            .map(Response::new)
            .map_err(to_status)
    }

    async fn report_keys(
        &self,
        request: Request<KeysRequest>,
    ) -> Result<Response<KeysReply>, Status> {
        let reported = self.report_keys(request.into_inner()).await;
        reported
            .map(|()| Response::new(KeysReply {}))
            .map_err(to_status)
    }
}

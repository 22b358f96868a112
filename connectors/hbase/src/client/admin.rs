//! Namespaces, tables and families, which the master keeps.

use std::time::Duration;

use bytes::Bytes;
use futures::future::try_join_all;
use itertools::Itertools;
use prost::Message;

use super::connection::Service;
use super::fault::Retries;
use super::messages::{
    AddFamily, Change, CreateTable, LoadsReply, LoadsRequest, Name, Names, Nothing, Procedure,
    ProcedureState, SchemasReply, SchemasRequest, TableSchema,
};
use super::zookeeper::MASTER;
use super::{Client, Fault, Result, TableId};

const RUNNING: i32 = 1;
const POLL_INTERVAL: Duration = Duration::from_millis(50);

impl Client {
    pub async fn namespaces(&self) -> Result<Vec<String>> {
        let method = "ListNamespaceDescriptors";
        let Names { names } = self.ask_master(method, &Nothing {}).await?;
        Ok(texts(names))
    }

    pub async fn create_namespace(&self, namespace: &str) -> Result<()> {
        let change = change_of(name(namespace).encode_to_vec());
        self.carry_out("CreateNamespace", &change).await
    }

    pub async fn delete_namespace(&self, namespace: &str) -> Result<()> {
        let change = change_of(namespace.into());
        self.carry_out("DeleteNamespace", &change).await
    }

    /// `None` if there is no such table.
    pub async fn families(&self, table: &TableId) -> Result<Option<Vec<String>>> {
        let request = SchemasRequest {
            tables: vec![table.message()],
        };
        let SchemasReply { schemas } = self.ask_master("GetTableDescriptors", &request).await?;
        Ok(schemas.into_iter().next().map(|it| texts(it.families)))
    }

    /// Each split key begins a region.
    pub async fn create_table(
        &self,
        table: &TableId,
        families: &[String],
        split_keys: Vec<Bytes>,
    ) -> Result<()> {
        let request = CreateTable {
            schema: TableSchema {
                table: Some(table.message()),
                families: families.iter().map(|it| name(it)).collect(),
            },
            split_keys,
            nonce_group: rand::random(),
            nonce: rand::random(),
        };
        self.carry_out("CreateTable", &request).await
    }

    pub async fn add_family(&self, table: &TableId, family: &str) -> Result<()> {
        let request = AddFamily {
            table: table.message(),
            family: name(family),
            nonce_group: rand::random(),
            nonce: rand::random(),
        };
        self.carry_out("AddColumn", &request).await
    }

    /// One that is already gone is no fault.
    pub async fn delete_table(&self, table: &TableId) -> Result<()> {
        for method in ["DisableTable", "DeleteTable"] {
            let change = change_of(table.message().encode_to_vec());
            if let Err(fault) = self.carry_out(method, &change).await
                && !fault.is("TableNotFoundException")
                && !fault.is("TableNotEnabledException")
            {
                return Err(fault);
            }
        }
        self.forget_regions(table);
        Ok(())
    }

    /// Of its cells, uncompressed. Servers round each region's size down to whole megabytes.
    pub async fn megabytes(&self, table: &TableId) -> Result<u64> {
        let regions = self.regions(table).await?;
        let request = LoadsRequest {
            table: table.message(),
        };
        let servers = regions.iter().filter_map(|it| it.server().ok()).unique();
        let asked = Vec::from_iter(servers.map(|server| {
            let to = (server, Service::Admin);
            (self.connections).call::<LoadsReply>(to, "GetRegionLoad", &request)
        }));
        let replies = try_join_all(asked).await?;
        let loads = replies.into_iter().flat_map(|it| it.message.loads);
        let sizes = loads.flat_map(|it| [it.stored_megabytes(), it.buffered_megabytes()]);
        Ok(sizes.map(u64::from).sum())
    }

    /// Starts a procedure, and waits for its end.
    async fn carry_out(&self, method: &str, request: &impl Message) -> Result<()> {
        let procedure: Procedure = self.ask_master(method, request).await?;
        while procedure.id.is_some() {
            let found: ProcedureState = self.ask_master("getProcedureResult", &procedure).await?;
            if let Some(failure) = found.failure {
                let thrown = failure.thrown.unwrap_or_default();
                return Err(Fault::thrown(thrown.class(), thrown.message(), true));
            }
            if found.state != RUNNING {
                break;
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    async fn ask_master<R: Message + Default>(
        &self,
        method: &str,
        request: &impl Message,
    ) -> Result<R> {
        let mut retries = Retries::default();
        loop {
            let attempt = async {
                let master = self.server(MASTER).await?;
                let to = (master.as_str(), Service::Master);
                self.connections.call(to, method, request).await
            };
            match attempt.await {
                Ok(reply) => return Ok(reply.message),
                Err(fault) => {
                    self.forget_server(MASTER);
                    retries.after(fault, &self.settings).await?;
                }
            }
        }
    }
}

fn name(text: &str) -> Name {
    Name {
        name: text.to_owned().into(),
    }
}

fn texts(names: Vec<Name>) -> Vec<String> {
    let text = |it: Name| String::from_utf8_lossy(&it.name).into_owned();
    names.into_iter().map(text).collect()
}

fn change_of(subject: Vec<u8>) -> Change {
    Change {
        subject: subject.into(),
        nonce_group: rand::random(),
        nonce: rand::random(),
    }
}

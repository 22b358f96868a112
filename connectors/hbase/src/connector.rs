//! The connector's contract, passed on to the module for each part.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use tributary_spi::{
    BatchStream, Connector, Estimate, Handle, LiveConstraint, PropertyList, ReadRequest, Result,
    Scan, Session, Split, SplitStream, SqlType, Table, TableChange, TableDetails, TableName,
    WriteTarget,
};

use crate::mapping::Mapping;
use crate::write::Write;
use crate::{HBase, properties};

#[async_trait]
impl Connector for HBase {
    async fn schemas(&self, _: &Session) -> Result<Vec<String>> {
        self.schema_names().await
    }

    async fn tables(&self, _: &Session, schema: &str) -> Result<Vec<String>> {
        let mappings = self.mappings(Some(schema)).into_iter();
        Ok(mappings.map(|it| it.name.table).collect())
    }

    async fn table(&self, _: &Session, name: &TableName) -> Result<Option<Table>> {
        self.mapping(name)?.map(|it| it.table()).transpose()
    }

    async fn details(&self, _: &Session, table: &Table) -> Result<TableDetails> {
        let mapping: Mapping = table.handle.decode()?;
        Ok(TableDetails {
            properties: properties::described(&mapping)?,
            comment: mapping.comment,
        })
    }

    fn stored_type(&self, ty: &SqlType) -> SqlType {
        match ty {
            SqlType::Char(length) => SqlType::Varchar(Some(*length)),
            other => other.clone(),
        }
    }

    async fn estimate(&self, _: &Session, scan: &Scan) -> Result<Estimate> {
        self.guess(scan).await
    }

    fn inserts_overwrite(&self, _: &Session, _: &Table) -> bool {
        true
    }

    fn splits(
        &self,
        _: Arc<Session>,
        scan: Arc<Scan>,
        constraint: LiveConstraint,
        _: usize,
    ) -> SplitStream {
        self.region_splits(scan, constraint)
    }

    fn read(&self, request: &ReadRequest, split: Split) -> BatchStream {
        self.read_split(request, split)
    }

    async fn create_schema(
        &self,
        _: &Session,
        schema: &str,
        properties: PropertyList,
    ) -> Result<()> {
        properties.finish()?;
        Ok(self.client.create_namespace(schema).await?)
    }

    async fn drop_schema(&self, _: &Session, schema: &str) -> Result<()> {
        self.delete_schema(schema).await
    }

    async fn drop_table(&self, _: &Session, table: &Table) -> Result<()> {
        self.delete_table(&table.handle.decode()?).await
    }

    async fn alter_table(&self, _: &Session, table: &Table, change: TableChange) -> Result<()> {
        self.alter(table.handle.decode()?, change).await
    }

    fn row_identity(&self, table: &Table) -> Result<Vec<usize>> {
        Ok(vec![table.handle.decode::<Mapping>()?.row_key()?.0])
    }

    async fn begin_write(&self, _: &Session, target: WriteTarget) -> Result<Handle> {
        Handle::new(&self.begin(target).await?)
    }

    fn write_beside(&self, write: &Handle, reads: &[Arc<Table>]) -> Result<Handle> {
        Handle::new(&write.decode::<Write>()?.beside(reads)?)
    }

    fn writes_early(&self, write: &Handle) -> bool {
        write.decode().is_ok_and(|it: Write| !it.could_read_itself)
    }

    async fn write(&self, _: &Session, write: &Handle, rows: BatchStream) -> Result<Vec<Bytes>> {
        self.write_rows(&write.decode()?, rows).await
    }

    async fn commit_write(
        &self,
        _: &Session,
        write: &Handle,
        fragments: Vec<Bytes>,
        _: Vec<Arc<Scan>>,
    ) -> Result<()> {
        self.commit(&write.decode()?, fragments).await
    }

    async fn abort_write(&self, write: &Handle, _: Vec<Bytes>) {
        if let Ok(write) = write.decode() {
            self.abort(&write).await;
        }
    }
}

//! A connector that misbehaves fails its own query, and nothing else.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use async_trait::async_trait;
use futures::{StreamExt, stream};
use tributary::node::Setup;
use tributary_client::Error as ClientError;
use tributary_spi::{
    BatchStream, CatalogDefinition, Column, ColumnEstimate, Connector, Domain, Error, ErrorCode,
    Estimate, Handle, LiveConstraint, Placement, ReadRequest, Result, Scan, Session, Split,
    SplitStream, SqlType, Table, TableName, Value,
};

use crate::cluster::Cluster;

/// Each table has one column `n` and 20 splits, of which split `i` holds the row `i`.
/// The table's name says what goes wrong.
#[derive(Debug)]
struct Faulty;

#[async_trait]
impl Connector for Faulty {
    async fn schemas(&self, _: &Session) -> Result<Vec<String>> {
        Ok(vec!["s".to_owned()])
    }

    async fn tables(&self, _: &Session, _: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn table(&self, _: &Session, name: &TableName) -> Result<Option<Table>> {
        assert_ne!(name.table, "panics_in_planning", "on purpose");
        let columns = vec![Column::new("n", SqlType::Bigint)];
        Ok(Some(Table {
            name: name.clone(),
            columns,
            handle: Handle::default(),
            version: None,
            placement: Placement::AnyWorker,
        }))
    }

    async fn estimate(&self, _: &Session, scan: &Scan) -> Result<Estimate> {
        let too_narrow = ColumnEstimate {
            min: Some(Value::Integer(0)),
            max: Some(Value::Integer(15)),
            ..ColumnEstimate::default()
        };
        Ok(Estimate {
            rows: Some(20),
            bytes: Some(160),
            columns: vec![too_narrow; scan.columns.len()],
        })
    }

    fn splits(&self, _: Arc<Session>, scan: Arc<Scan>, _: LiveConstraint, _: usize) -> SplitStream {
        let split = |n: i64| {
            let known = [(0, Domain::of_values([Value::Integer(n)]))].into();
            Ok(Split {
                known,
                ..Split::new(Handle::new(&n)?)
            })
        };
        match scan.table.name.table.as_str() {
            "fails_in_listing" => stream::iter(
                (0..10)
                    .map(split)
                    .chain([Err(Error::new(ErrorCode::JdbcError, "on purpose"))]),
            )
            .boxed(),
            "panics_in_listing" => stream::iter(
                (0..10)
                    .map(split)
                    .chain(std::iter::from_fn(|| panic!("on purpose"))),
            )
            .boxed(),
            "endless" => stream::iter((0..).map(split)).boxed(),
            _ => stream::iter((0..20).map(split)).boxed(),
        }
    }

    fn read(&self, request: &ReadRequest, split: Split) -> BatchStream {
        let scan = Arc::clone(&request.scan);
        stream::once(async move {
            let n: i64 = split.handle.decode()?;
            assert!(
                n != 13 || scan.table.name.table != "panics_in_reading",
                "on purpose"
            );
            let batch = RecordBatch::try_new(
                Column::schema(&scan.table.columns),
                vec![Arc::new(Int64Array::from(vec![n]))],
            )?;
            Ok(batch.project(&scan.columns)?)
        })
        .boxed()
    }
}

/// Runs `check` on a single node, and with stages forced onto two workers.
fn on_each_cluster(
    check: impl Fn(&dyn Fn(&str) -> tributary_client::Result<tributary_client::Rows>),
) {
    for workers in [0, 2] {
        let mut setup = Setup::sample().unwrap();
        setup.catalogs = vec![CatalogDefinition::built_in("faulty", "faulty")];
        setup.connectors = Arc::new(|_| Ok(Arc::new(Faulty)));
        let cluster = Cluster::start(setup, workers == 0, workers);
        check(&|sql| {
            let mut client = cluster.client();
            client
                .session
                .properties
                .insert("force_distributed".to_owned(), (workers > 0).to_string());
            cluster.block_on(client.query(sql))
        });
        // The one task left is the one that asks.
        cluster.wait_until("SELECT sum(tasks) = 1 FROM system.runtime.node_load");
    }
}

#[test]
fn a_panic_or_a_failed_listing_fails_the_query_and_never_shortens_it() {
    on_each_cluster(|run| {
        for (table, expected) in [
            ("panics_in_planning", "GENERIC_INTERNAL_ERROR"),
            ("panics_in_listing", "GENERIC_INTERNAL_ERROR"),
            ("panics_in_reading", "GENERIC_INTERNAL_ERROR"),
            ("fails_in_listing", "JDBC_ERROR"),
        ] {
            for shape in [
                "SELECT n FROM #",
                "SELECT sum(n) FROM #",
                "SELECT n % 3, count(*) FROM # GROUP BY 1",
            ] {
                let sql = shape.replace('#', &format!("faulty.s.{table}"));
                match run(&sql) {
                    Err(ClientError::Query(error)) => assert!(
                        error.name == expected && error.message.contains("on purpose"),
                        "{sql}: {error}"
                    ),
                    other => panic!("{sql}: {other:?}"),
                }
            }
        }
        assert_eq!(
            run("SELECT sum(n) FROM faulty.s.sound").unwrap().rows,
            [[190]]
        );
    });
}

#[test]
fn a_limit_ends_an_endless_listing() {
    on_each_cluster(|run| {
        assert_eq!(
            run("SELECT n FROM faulty.s.endless WHERE n % 2 = 0 LIMIT 3")
                .unwrap()
                .rows
                .len(),
            3
        );
        assert_eq!(
            run("EXPLAIN ANALYZE SELECT n FROM faulty.s.endless LIMIT 3")
                .unwrap()
                .rows
                .len(),
            1
        );
    });
}

#[test]
fn splits_that_cannot_match_are_never_scheduled() {
    on_each_cluster(|run| {
        let result =
            run("SELECT sum(n) FROM faulty.s.panics_in_reading WHERE n IN (1, 2) OR n > 17")
                .unwrap();
        assert_eq!(result.rows, [[40]]);
        assert_eq!(
            (result.stats.total_splits, result.stats.processed_rows),
            (4, 4)
        );
    });
}

#[test]
fn a_wrong_estimate_does_not_change_the_answer() {
    on_each_cluster(|run| {
        assert_eq!(
            run("SELECT n FROM faulty.s.sound WHERE n >= 15 ORDER BY n DESC")
                .unwrap()
                .rows,
            [[19], [18], [17], [16], [15]]
        );
        assert_eq!(
            run("SELECT max(n), count(*) FROM faulty.s.sound WHERE n > 15")
                .unwrap()
                .rows,
            [[19, 4]]
        );
    });
}

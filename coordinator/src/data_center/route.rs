//! Keeps a query from going round a cycle of clusters.

use tributary_spi::{Error, Result};

use crate::Coordinator;

const MAX_CLUSTERS: usize = 8;

impl Coordinator {
    /// Adds this coordinator to those through which a query has come.
    pub(crate) fn extend_route(&self, route: &mut Vec<String>) -> Result<()> {
        let own = &self.members.this_node().incarnation;
        let is_ours = |mark: &String| {
            mark == own
                || self
                    .peers
                    .all()
                    .iter()
                    .any(|peer| peer.incarnation == *mark)
        };
        if route.len() >= MAX_CLUSTERS {
            return Err(Error::not_supported(format!(
                "A query may pass through at most {MAX_CLUSTERS} clusters"
            )));
        }
        if route.iter().any(is_ours) {
            return Err(Error::not_supported(
                "The query has come back to a cluster that it has passed through: their dc catalogs form a cycle",
            ));
        }
        route.push(own.clone());
        Ok(())
    }
}

//! What connectors to SQL databases share.

//! Every message and service of our own, generated from the `.proto` files beside this crate.

tonic::include_proto!("tributary.v1");

//! What Windows nodes need of the cluster, and the certificates of webhooks.

mod certificates;
mod modes;
mod server;

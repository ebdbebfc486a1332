//! Reading objects from a cluster.

//! What Argo CD sends and stores.

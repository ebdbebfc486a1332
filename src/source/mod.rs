//! From a folder of files to manifests.

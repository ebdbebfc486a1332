//! From a folder of files to manifests.

mod error;
mod inputs;
mod parameters;
mod remote;
mod repository;

pub use error::Error;
pub use inputs::{Inputs, Limits, ValueFlags};
pub use parameters::{Given, PARAMETERS, Parameter, Parameters, Shape};
pub use remote::{NoDownloads, Remote, RemoteChart};

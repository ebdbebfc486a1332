//! This module keeps the manifests that Argo CD has cached current.
//!
//! The [`ledger`] decides. The [`tasks`] feed it with events, and carry out its actions.

mod ledger;
mod outline;
mod record;
mod snapshot;
mod store;
mod tasks;
mod timing;

pub use ledger::{FinishedRender, LedgerSettings, Summary, TrialVerdict, WatchKey};
pub use outline::Outline;
pub use record::{Findings, HardRefresh, Notice, Outcome, Read, Reason, Record, Render, RenderId, State};
pub use store::{LEASE_SELECTOR, PAUSE_CONFIG_MAP, RenderObject, SANDBOX_ANNOTATION, is_paused};
pub use tasks::{ArgoView, Counters, Options, Refresher, RunnerControl};

use super::*;
use crate::argocd::Entry;
use crate::refresh::record::Render;
use crate::refresh::subject::{Slot, Subject};

pub struct Permissive;

impl Policy for Permissive {
    fn permits(&self, _: &Render) -> bool {
        true
    }
}

pub fn settings(replica: &str) -> Settings {
    Settings { replica: replica.to_owned(), watches_per_project: 100, refreshes_per_second: 10 }
}

pub fn entry() -> Entry {
    Entry { target_revision: "HEAD".into(), ..Entry::default() }
}

pub fn subject() -> Subject {
    let slot =
        Slot { names_plugin: true, location: entry().location(), target_revision: "HEAD".into(), ..Slot::default() };
    Subject { slots: vec![slot], ..Subject::default() }
}

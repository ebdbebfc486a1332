//! This module models Argo CD's cache: what Argo CD renders, what it keeps, and which requests it loses.

use std::time::Duration;

use super::world::{Output, World};
use crate::argocd::{ApplicationName, CacheEntry, Digest};
use crate::refresh::ledger::Event;
use crate::refresh::ledger::tests::{entry, snapshot};
use crate::refresh::record::HardRefresh;
use crate::refresh::snapshot::ApplicationSnapshot;

#[derive(Clone, Default)]
pub struct Application {
    exists: bool,
    version: u64,
    /// Stands for the fields of the source that are in the cache key and not in the request.
    variant: u64,
    /// Stands for the UID and the destination.
    placement: u64,
    project: u64,
    /// Stands for the annotation `manifest-generate-paths`.
    moves_entries: bool,
    /// Holds the template of each commit.
    commits: Vec<u64>,
    head: u64,
    /// Stands for the API versions of its cluster.
    capabilities: u64,
    /// Holds the revision in the status, unless the status shows an error.
    compared: Option<u64>,
    shows_our_error: bool,
    wants_refresh: bool,
    is_reconciling: bool,
    must_reconcile_again: bool,
}

impl Application {
    pub fn hard_refresh(&self) -> Option<HardRefresh> {
        (self.exists && self.wants_refresh).then_some(HardRefresh { version: self.version })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CacheKey {
    application: usize,
    revision: u64,
    variant: u64,
    /// This is set only where previews have entries of their own.
    is_preview: bool,
}

#[derive(Clone, Debug)]
pub struct Cached {
    output: Output,
    project: u64,
    /// Counts the failed renders in a row. From three on, the error is cached.
    failures: u32,
}

/// Says how the repo server's call of the plugin ended.
pub enum Generated {
    Output(Output),
    /// The whole pod died, so the repo server has cached nothing.
    PodDied,
}

impl World {
    pub fn init_application(&mut self, index: usize) {
        let template = self.pick(4) as u64;
        let moves_entries = self.pick(2) == 0;
        self.applications[index] = Application { commits: vec![template], moves_entries, ..Application::default() };
        self.create(index);
        self.reconcile_periodically(index);
    }

    fn reconcile_periodically(&mut self, index: usize) {
        self.reconcile(index);
        self.at(self.now + Duration::from_secs(180), move |world| world.reconcile_periodically(index));
    }

    pub fn create(&mut self, index: usize) {
        if !self.applications[index].exists {
            // The ledger has one known flaw, which is left out here: an Application with moving entries cannot know
            // what an earlier Application of its name has left in the cache.
            let Application { moves_entries, head, .. } = self.applications[index];
            self.cache.retain(|key, _| key.application != index || key.revision == head || !moves_entries);
            let placement = self.serial();
            self.edit(index, "created", |application| {
                application.exists = true;
                application.placement = placement;
                application.compared = None;
                application.shows_our_error = false;
                application.wants_refresh = false;
            });
        }
    }

    pub fn delete(&mut self, index: usize) {
        self.edit(index, "deleted", |application| application.exists = false);
    }

    pub fn commit(&mut self, index: usize) {
        let revision = self.new_commit(index);
        self.edit(index, "a commit", |application| application.head = revision);
    }

    fn new_commit(&mut self, index: usize) -> u64 {
        let touches_source = self.pick(2) == 0;
        let template = self.pick(4) as u64;
        let Application { commits, head, .. } = &mut self.applications[index];
        commits.push(if touches_source { template } else { commits[*head as usize] });
        commits.len() as u64 - 1
    }

    /// Models a rollback, or the merge of what was previewed.
    pub fn go_to_earlier_revision(&mut self, index: usize) {
        let revision = self.pick(self.applications[index].commits.len()) as u64;
        self.edit(index, "an earlier revision", |application| application.head = revision);
    }

    pub fn preview(&mut self, index: usize) {
        let known = self.pick(self.applications[index].commits.len()) as u64;
        let revision = if self.pick(2) == 0 { known } else { self.new_commit(index) };
        self.preview_revision(index, revision, "a-branch");
    }

    /// Someone looks at the manifests of the revision that is deployed.
    pub fn preview_head(&mut self, index: usize) {
        self.preview_revision(index, self.applications[index].head, "HEAD");
    }

    fn preview_revision(&mut self, index: usize, revision: u64, target: &str) {
        self.trace(format_args!("application {index}: a preview of {revision}"));
        if self.applications[index].exists {
            let key = CacheKey { is_preview: self.verifies_signatures, ..self.cache_key(index, revision) };
            self.manifests(key, target, false, |_, _| ());
        }
    }

    fn cache_key(&self, application: usize, revision: u64) -> CacheKey {
        CacheKey { application, revision, variant: self.applications[application].variant, is_preview: false }
    }

    /// Gives the source a `name`, or takes that away again.
    pub fn rename_source(&mut self, index: usize) {
        self.edit(index, "its source is renamed", |application| application.variant ^= 1);
    }

    pub fn move_elsewhere(&mut self, index: usize) {
        let placement = self.serial();
        let project = self.pick(2) as u64;
        self.edit(index, "moved", |application| {
            application.placement = placement;
            application.project = project;
        });
    }

    /// Adds a CRD to the cluster. What was cached for the old API versions is never used again.
    pub fn define_kind(&mut self, index: usize) {
        self.cache.retain(|key, _| key.application != index);
        self.edit(index, "a new CRD", |application| application.capabilities += 1);
    }

    pub fn request_refresh(&mut self, index: usize) {
        self.edit(index, "a refresh is requested", |application| application.wants_refresh = true);
    }

    fn edit(&mut self, index: usize, what: &str, change: impl FnOnce(&mut Application)) {
        change(&mut self.applications[index]);
        self.trace(format_args!("application {index}: {what}, at {}", self.applications[index].head));
        self.write_application(index);
        self.soon(100, move |world| world.reconcile(index));
    }

    fn write_application(&mut self, index: usize) {
        self.applications[index].version = self.serial();
        self.broadcast(self.application_event(index));
    }

    pub fn application_event(&self, index: usize) -> Event {
        let application = &self.applications[index];
        let mut snapshot = ApplicationSnapshot {
            version: application.version,
            placement: Digest::of(&application.placement),
            project: application.project.to_string(),
            moves_entries: application.moves_entries,
            is_refreshing: application.wants_refresh,
            is_refreshing_hard: application.wants_refresh,
            shows_our_error: application.shows_our_error,
            ..snapshot()
        };
        snapshot.sources[0].variant = Digest(application.variant);
        snapshot.sources[0].revision = application.compared.map(|revision| revision.to_string());
        Event::Application(name(index), application.exists.then_some(snapshot))
    }

    fn reconcile(&mut self, index: usize) {
        let application = &mut self.applications[index];
        application.must_reconcile_again = application.is_reconciling;
        if !application.exists || std::mem::replace(&mut application.is_reconciling, true) {
            return;
        }
        let Application { head, wants_refresh: is_hard, compared, moves_entries, .. } = *application;
        let is_untouched = |from: &u64| application.commits[*from as usize] == application.commits[head as usize];
        if let Some(from) = compared.filter(|from| moves_entries && !is_hard && is_untouched(from))
            && let Some(cached) = self.cache.remove(&self.cache_key(index, from))
        {
            self.cache.insert(self.cache_key(index, head), cached);
        }
        self.manifests(self.cache_key(index, head), "HEAD", is_hard, move |world, generated| {
            let application = &mut world.applications[index];
            application.compared = matches!(generated, Generated::Output(Some(_))).then_some(head);
            application.shows_our_error = matches!(generated, Generated::Output(None));
            // This loses a request that was made meanwhile.
            application.wants_refresh &= !is_hard;
            application.is_reconciling = false;
            let again = application.must_reconcile_again;
            world.trace(format_args!("application {index}: compared {:?}", world.applications[index].compared));
            world.write_application(index);
            if again {
                world.reconcile(index);
            }
        });
    }

    /// Models the repo server, which answers from the cache, or renders and caches.
    fn manifests(
        &mut self,
        key: CacheKey,
        target: &str,
        is_hard: bool,
        then: impl FnOnce(&mut Self, Generated) + 'static,
    ) {
        let cached = if is_hard { None } else { self.cache.get(&key).cloned() };
        let answer = move |world: &mut Self, generated| world.soon(50, move |world| then(world, generated));
        match cached {
            Some(Cached { failures: 0, output, .. }) => answer(self, Generated::Output(output)),
            Some(Cached { failures: 3.., .. }) => answer(self, Generated::Output(None)),
            // After a failure Argo CD answers with the last good manifests, and cancels all but a quick render.
            Some(Cached { output: output @ Some(_), .. }) => {
                let is_cancelled = self.pick(2) == 0;
                self.render_and_cache(key, target, is_cancelled, |_, _| ());
                answer(self, Generated::Output(output));
            }
            // A call can also break off after the plugin has done its part.
            _ if self.goes_wrong() => {
                self.render_and_cache(key, target, true, move |world, generated| match generated {
                    Generated::Output(_) => answer(world, Generated::Output(None)),
                    Generated::PodDied => answer(world, generated),
                })
            }
            _ => self.render_and_cache(key, target, false, answer),
        }
    }

    fn render_and_cache(
        &mut self,
        key: CacheKey,
        target: &str,
        is_cancelled: bool,
        then: impl FnOnce(&mut Self, Generated) + 'static,
    ) {
        let CacheKey { application: index, revision, .. } = key;
        let Application { project, capabilities, .. } = self.applications[index];
        let template = self.applications[index].commits[revision as usize];
        let request = CacheEntry {
            application: name(index),
            project: project.to_string(),
            revision: revision.to_string(),
            target_revision: target.to_owned(),
            capabilities: Digest(capabilities),
            ..entry()
        };
        self.generate(index, request, template, move |world, generated| {
            if let Generated::Output(output) = &generated
                && world.applications[index].capabilities == capabilities
            {
                let fresh = Cached { output: if is_cancelled { None } else { output.clone() }, project, failures: 0 };
                world.trace(format_args!("application {index}: caches {:?} for {revision}", fresh.output));
                let cached = world.cache.entry(key).or_insert(fresh.clone());
                match fresh.output {
                    Some(_) => *cached = fresh,
                    None => cached.failures += 1,
                }
            }
            then(world, generated);
        });
    }

    pub fn check_current(&self, index: usize) -> Result<(), String> {
        let application = &self.applications[index];
        let (truth, reads) = self.render(application.commits[application.head as usize]);
        let cached = self.cache.get(&self.cache_key(index, application.head));
        let is_current = |cached: &Cached| {
            cached.output == truth && cached.failures < 3 && (reads.is_empty() || cached.project == application.project)
        };
        if application.exists && !cached.is_some_and(is_current) {
            return Err(format!("application {index} has {cached:?} and should have {truth:?}"));
        }
        Ok(())
    }
}

pub fn name(index: usize) -> ApplicationName {
    ApplicationName(index.to_string().into())
}

//! Recognises an Application's own objects on the command line, as the sidecar would.

use std::cell::OnceCell;

use super::ClusterReader;
use crate::argocd::{Application, ArgoSettings, Tracking};
use crate::engine::functions::lookup::Ownership;
use crate::engine::value::Map;
use crate::release::{ApplicationStatus, Tracker};

/// Looks for the stored Application only when a render first asks about an object.
pub struct LazyTracker<'a> {
    name: &'a str,
    destination: &'a str,
    /// Holds the Application of `--app`. Its sources are combined with the stored Application's status.
    given: Option<&'a Application>,
    cluster: &'a ClusterReader,
    trackings: OnceCell<[Tracking; 2]>,
}

impl<'a> LazyTracker<'a> {
    pub fn new(
        name: &'a str,
        destination: &'a str,
        given: Option<&'a Application>,
        cluster: &'a ClusterReader,
    ) -> Self {
        Self { name, destination, given, cluster, trackings: OnceCell::new() }
    }

    /// Tracking ids have the Application's namespace unless Argo CD runs there. That is not known here, so both count.
    fn trackings(&self) -> &[Tracking; 2] {
        self.trackings.get_or_init(|| {
            let application = match (self.stored(), self.given) {
                (Some(stored), Some(given)) => Some(Application { sources: given.sources.clone(), ..stored }),
                (stored, given) => stored.or_else(|| given.cloned()),
            };
            let qualified = format!("{}_{}", application.as_ref().map_or("", Application::namespace), self.name);
            [self.name, &qualified]
                .map(|instance| Tracking::new(&ArgoSettings::default(), instance, application.as_ref()))
        })
    }

    fn stored(&self) -> Option<Application> {
        let namespace = self.given.map_or("", Application::namespace);
        let mut found = self.cluster.applications_named(namespace, self.name).into_iter();
        let stored = found.find(|stored| stored.destination.namespace == self.destination)?;
        // A render on the command line has no reason to wait for a sync that is running.
        Some(Application { is_operating: false, ..stored })
    }
}

impl Ownership for LazyTracker<'_> {
    fn owns(&self, object: &Map) -> bool {
        self.trackings().iter().any(|tracking| tracking.owns(object))
    }
}

impl Tracker for LazyTracker<'_> {
    fn status(&self) -> &ApplicationStatus {
        self.trackings()[0].status()
    }
}

//! This module defines the broker's metrics. Their names are public, and each label's values are a fixed list.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::cluster::Cause;
use crate::refresh::{Counters, Outcome, Reason, Summary};
use crate::sidecar::protocol::Sandbox;

type Labelled<M> = Family<[(&'static str, &'static str); 1], M>;

pub struct Metrics {
    registry: Registry,
    renders: Labelled<Counter>,
    render_seconds: Histogram,
    lookups: Labelled<Counter>,
    lookup_seconds: Histogram,
    pub token_failures: Counter,
    pub refreshing: Counters,
    watches: Labelled<Gauge>,
    records: Gauge,
    stalest_seconds: Gauge<f64, AtomicU64>,
    paused: Gauge,
    sandbox: Labelled<Gauge>,
    /// This family has one series while there is a certificate, and none otherwise.
    nearest_expiry: Family<Vec<(String, String)>, Gauge>,
}

impl Metrics {
    pub fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("argocd_templating"),
            renders: Family::default(),
            render_seconds: Histogram::new(exponential_buckets(0.004, 4.0, 8)),
            lookups: Family::default(),
            lookup_seconds: Histogram::new(exponential_buckets(0.001, 4.0, 8)),
            token_failures: Counter::default(),
            refreshing: Counters::default(),
            watches: Family::default(),
            records: Gauge::default(),
            stalest_seconds: Gauge::default(),
            paused: Gauge::default(),
            sandbox: Family::default(),
            nearest_expiry: Family::default(),
        };
        metrics.register();
        metrics
    }

    fn register(&mut self) {
        let Counters { refreshes, refreshes_avoided, syncs } = self.refreshing.clone();
        // A series that starts at zero shows its first increase.
        for outcome in [Outcome::Rendered, Outcome::Failed, Outcome::Blocked] {
            drop(self.renders.get_or_create(&[("outcome", label(outcome))]));
        }
        for outcome in ["found", "empty", Cause::Forbidden.as_str(), Cause::Unreachable.as_str()] {
            drop(self.lookups.get_or_create(&[("outcome", outcome)]));
        }
        for reason in Reason::ALL {
            drop(refreshes.get_or_create(&[("reason", reason.label())]));
        }

        let registry = &mut self.registry;
        registry.register("renders", "Renders for Argo CD", self.renders.clone());
        registry.register("render_duration_seconds", "The time that renders took", self.render_seconds.clone());
        registry.register("lookups", "Lookups, those of trial renders included", self.lookups.clone());
        registry.register("lookup_duration_seconds", "The time that lookups took", self.lookup_seconds.clone());
        registry.register("token_failures", "Tokens that could not be minted", self.token_failures.clone());
        registry.register("refreshes", "Hard refreshes that were asked for", refreshes);
        registry.register("refreshes_avoided", "Trial renders that gave the same output", refreshes_avoided);
        registry.register("syncs", "Syncs that were started", syncs);
        registry.register("watches", "Reads that are being followed", self.watches.clone());
        registry.register("records", "Render objects that this replica holds", self.records.clone());
        let help = "How long the stalest Application has waited for a trial render or a refresh";
        registry.register("stalest_application_seconds", help, self.stalest_seconds.clone());
        registry.register("paused", "1 while refreshing is paused", self.paused.clone());
        registry.register("sandbox", "1 if the kernel has this part of the renders' sandbox", self.sandbox.clone());
        let help = "When the first of the certificates expires that sources remember";
        registry.register("certificate_expiry_timestamp_seconds", help, self.nearest_expiry.clone());
    }

    pub fn rendered(&self, outcome: Outcome, took: Duration) {
        self.renders.get_or_create(&[("outcome", label(outcome))]).inc();
        self.render_seconds.observe(took.as_secs_f64());
    }

    pub fn set_sandbox(&self, Sandbox { landlock, seccomp }: Sandbox) {
        for (part, is_there) in [("landlock", landlock), ("seccomp", seccomp)] {
            self.sandbox.get_or_create(&[("part", part)]).set(is_there.into());
        }
    }

    pub fn looked_up(&self, outcome: &'static str, took: Duration) {
        self.lookups.get_or_create(&[("outcome", outcome)]).inc();
        self.lookup_seconds.observe(took.as_secs_f64());
    }

    pub fn encode(&self, summary: Summary) -> String {
        let gauge = |count: usize| i64::try_from(count).unwrap_or(i64::MAX);
        let watches =
            [("open", summary.open_watches), ("polled", summary.polled_watches), ("failing", summary.failing_watches)];
        for (state, count) in watches {
            self.watches.get_or_create(&[("state", state)]).set(gauge(count));
        }
        self.records.set(gauge(summary.records));
        self.stalest_seconds.set(summary.longest_wait.as_secs_f64());
        self.paused.set(summary.paused.into());
        match summary.nearest_expiry {
            Some(expiry) => drop(self.nearest_expiry.get_or_create(&Vec::new()).set(expiry.as_second())),
            None => self.nearest_expiry.clear(),
        }
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}

fn label(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Rendered => "rendered",
        Outcome::Failed => "failed",
        Outcome::Blocked => "blocked",
    }
}

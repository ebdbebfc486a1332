//! This module runs Argo CD with two replicas of the plugin, and injects faults into them.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use super::dice::Dice;
use super::proxy::{Mode, Proxy};
use super::workload::Workload;
use crate::rig::{Argo, Sidecar, SidecarOptions};

const SHORTEST_FAULT: Duration = Duration::from_secs(1);
const LONGEST_FAULT: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    KillBroker,
    KillRunner,
    /// Replaces a replica with one that has another name and an empty disk.
    ReplaceReplica,
    RestartApiServer,
    CutConnections,
    Throttle,
    RemoveAccount,
    RemoveRole,
}

impl Fault {
    pub const ALL: [Self; 8] = [
        Self::KillBroker,
        Self::KillRunner,
        Self::ReplaceReplica,
        Self::RestartApiServer,
        Self::CutConnections,
        Self::Throttle,
        Self::RemoveAccount,
        Self::RemoveRole,
    ];
}

pub struct Installation<'a> {
    pub argo: &'a Argo,
    /// This replica is never killed but suffers every other fault, so that whatever it leaks adds up.
    pub survivor: Replica,
    pub victim: Replica,
}

pub struct Replica {
    pub sidecar: Sidecar,
    proxy: Proxy,
}

impl<'a> Installation<'a> {
    pub fn start(argo: &'a Argo) -> Self {
        argo.cluster.install();
        let survivor = Replica::start(argo);
        let victim = Replica::start(argo);
        argo.route_to(&survivor.sidecar);
        Self { argo, survivor, victim }
    }

    /// Breaks something for a while, and mends it.
    pub fn suffer(&mut self, fault: Fault, workload: &Workload, dice: &mut Dice) {
        let length = SHORTEST_FAULT + dice.duration(LONGEST_FAULT - SHORTEST_FAULT);
        let argo = self.argo;
        let tenant = dice.pick(&workload.tenants);
        let replica = *dice.pick(&[&self.survivor, &self.victim]);
        let is_fatal = matches!(fault, Fault::KillBroker | Fault::KillRunner | Fault::ReplaceReplica);
        // Renders go to the replica that is about to suffer, so that the fault catches some under way.
        argo.route_to(if is_fatal { &self.victim.sidecar } else { &replica.sidecar });
        sleep(SHORTEST_FAULT);

        match fault {
            Fault::KillBroker | Fault::KillRunner | Fault::RestartApiServer => {
                let process = match fault {
                    Fault::KillBroker => &self.victim.sidecar.broker,
                    Fault::KillRunner => &self.victim.sidecar.runner,
                    _ => argo.cluster.api_server(),
                };
                process.kill();
                sleep(length);
                process.start();
                // The controller may give up on an API server that has gone. The kubelet would start it again.
                argo.controller.start();
            }
            Fault::ReplaceReplica => {
                self.victim.sidecar.kill();
                argo.route_to(&self.survivor.sidecar);
                sleep(length);
                self.victim = Replica::start(argo);
            }
            Fault::CutConnections | Fault::Throttle => {
                replica.proxy.set(if matches!(fault, Fault::Throttle) { Mode::Throttling } else { Mode::Cut });
                sleep(length);
                replica.proxy.set(Mode::Open);
            }
            Fault::RemoveAccount => {
                tenant.delete_account();
                sleep(length);
                tenant.create_account();
            }
            Fault::RemoveRole => {
                let mut role = dice.pick(&argo.cluster.list("Role", &tenant.namespace)).clone();
                let name = role["metadata"]["name"].take();
                tenant.delete("Role", name.as_str().unwrap());
                sleep(length);
                let version = "rbac.authorization.k8s.io/v1";
                let rules = &role["rules"];
                tenant
                    .apply(json!({"apiVersion": version, "kind": "Role", "metadata": {"name": name}, "rules": rules}));
            }
        }
        // If a plugin dies while the repo server is dialling it, Argo CD hangs for good with the repository locked.
        if matches!(fault, Fault::KillRunner | Fault::ReplaceReplica) {
            argo.repo_server.kill();
            argo.repo_server.start();
        }
        for Replica { sidecar, .. } in [&self.survivor, &self.victim] {
            assert!(sidecar.broker.is_running() && sidecar.runner.is_running(), "{} ended by itself", sidecar.name);
        }
    }
}

impl Replica {
    fn start(argo: &Argo) -> Self {
        let proxy = Proxy::to(&argo.cluster);
        let options = SidecarOptions::default().kubeconfig(proxy.kubeconfig.clone());
        Self { sidecar: Sidecar::start(&argo.cluster, options), proxy }
    }
}

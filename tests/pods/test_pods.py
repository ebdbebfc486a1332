"""Tests the image and the Kustomize component in real pods. `run` starts the node and then these tests.

All tests share one installation: two replicas under restricted Pod Security, with a user that no image knows.
They run in the order of their numbers, because the later ones disturb it.
"""

import itertools
import json
import os
import re
import subprocess
import tempfile
import time
import unittest
import urllib.request
from pathlib import Path

from cluster import (
    HERE,
    apply,
    container_status,
    crash,
    eventually,
    get,
    kubectl,
    recording_errors,
    repo_servers,
    wait_for_rollout,
)
from servers import ADDRESS, PROXIED_HOST, REPOSITORY_URL, Servers

RUNNER = "argocd-templating-runner"
BROKER = "argocd-templating-broker"
EXAMPLE_URL = "https://github.com/argoproj/argocd-example-apps.git"

cities = (f"city-{number}" for number in itertools.count())
servers: Servers
program: Path


def config_map(name: str) -> str:
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n"


def setUpModule() -> None:
    global servers, program
    folder = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory()))
    servers = Servers(folder)
    servers.commit(
        {
            "helm-guestbook/Chart.yaml": "{apiVersion: v2, name: guestbook, version: 1.0.0}",
            "helm-guestbook/templates/city.yaml": config_map("{{ .Values.fullnameOverride }}"),
        }
    )
    kubectl("create", "namespace", "argocd")
    kubectl("label", "namespace", "argocd", "pod-security.kubernetes.io/enforce=restricted")
    certificates = [f"--from-file={host}={servers.authority}" for host in (ADDRESS, PROXIED_HOST)]
    kubectl("create", "configmap", "argocd-tls-certs-cm", *certificates)
    kubectl("apply", "--server-side", "--kustomize", str(HERE / "argocd"))
    wait_for_rollout()

    # The command-line tools are the program of the image, which the init container has copied to a volume.
    volumes = Path(os.environ["NODE_DIR"], "state/lib/kubelet/pods", repo_servers()[0]["metadata"]["uid"], "volumes")
    program = folder / "argocd-templating"
    subprocess.run(["cp", next(volumes.glob("*/argocd-templating-program/argocd-templating")), program], check=True)

    apply((HERE / "../../manifests/first-run.yaml").read_text().replace(EXAMPLE_URL, REPOSITORY_URL))
    kubectl("patch", "appproject", "my-app", "--type=merge", "--patch", '{"spec": {"sourceRepos": ["*"]}}')
    wait_for_config_map("guestbook-lisbon")


def command(*arguments: str) -> str:
    done = subprocess.run([program, *arguments], capture_output=True, text=True)
    return done.stdout + done.stderr


def wait_for_config_map(name: str) -> dict[str, str]:
    found = eventually(f"the ConfigMap {name} is deployed", lambda: get("configmap", name, "my-app"))
    return dict(found.get("data", {}))


def change_secret() -> str:
    """Returns the name of the ConfigMap that the first Application must deploy for the new value."""
    city = next(cities)
    kubectl("patch", "secret", "my-secret", "--patch", json.dumps({"stringData": {"city": city}}), namespace="my-app")
    return f"guestbook-{city}"


def create_application(path: str) -> None:
    spec = get("application", "my-app")["spec"]
    spec["source"] = {"repoURL": REPOSITORY_URL, "path": path, "plugin": {"name": "argocd-templating-v1.0"}}
    metadata = {"name": path, "namespace": "argocd"}
    apply(json.dumps({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata, "spec": spec}))


def refresh(application: str) -> None:
    kubectl("annotate", "application", application, "argocd.argoproj.io/refresh=hard", "--overwrite")


def is_all_well(diagnosis: str) -> bool:
    counts = [diagnosis.count(phrase) for phrase in ("all containers of the pod", "the renders of")]
    return counts == [2, 2] and not re.search(r"(?m)^  (problem|warning|unknown)", diagnosis)


def is_argo_cds_own(error: str) -> bool:
    """Tells whether a request met a repo server that had just closed its port, as happens without the plugin too."""
    return "code = Unavailable" in error and not re.search("cmp|plugin", error, re.IGNORECASE)


class Pods(unittest.TestCase):
    def test_1_the_first_application_follows_its_secret(self) -> None:
        wait_for_config_map(change_secret())

        eventually("status calls it current", lambda: command("status"), lambda table: " Current " in table)
        eventually("doctor finds two sandboxed replicas, and nothing amiss", lambda: command("doctor"), is_all_well)

    def test_2_the_broker_answers_on_both_versions_of_ip(self) -> None:
        # The cluster's Services are IPv4 alone, but each pod has an address of either version.
        v4, v6 = (address["ip"] for address in repo_servers()[0]["status"]["podIPs"])
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for host in v4, f"[{v6}]":
            with direct.open(f"http://{host}:8085/healthz", timeout=60) as answer:
                self.assertEqual(answer.read(), b"ok\n")

    def test_3_downloads_use_the_proxy_and_argo_cds_certificates(self) -> None:
        servers.publish_chart("remote", config_map("from-a-remote-chart"))
        dependency = {"name": "remote", "version": "1.0.0", "repository": f"https://{PROXIED_HOST}/charts"}
        chart = {"apiVersion": "v2", "name": "a", "version": "1.0.0", "dependencies": [dependency]}
        servers.commit(
            {
                "chart/Chart.yaml": json.dumps(chart),
                "overlay/kustomization.yaml": f"resources: ['https://{PROXIED_HOST}/repository//base?ref=main']",
                "base/kustomization.yaml": "resources: [object.yaml]",
                "base/object.yaml": config_map("from-a-remote-base"),
            }
        )
        for path in "chart", "overlay":
            create_application(path)
        wait_for_config_map("from-a-remote-chart")
        wait_for_config_map("from-a-remote-base")

    def test_4_kustomize_cannot_do_what_its_container_can(self) -> None:
        servers.commit({"probed/kustomization.yaml": "configMapGenerator: [{name: please-probe}]"})
        create_application("probed")
        in_sandbox = wait_for_config_map("probe")
        pod = repo_servers()[0]["metadata"]["name"]
        in_container = json.loads(kubectl("exec", pod, f"--container={RUNNER}", "--", "kustomize", "probe"))

        self.assertEqual(in_container, dict.fromkeys(["read", "write", "list", "connect"], "allowed"))
        self.assertEqual(in_sandbox, dict.fromkeys(in_container, "refused"))

    def test_5_a_pod_that_ends_during_a_fetch_still_renders(self) -> None:
        servers.commit({"helm-guestbook/templates/late.yaml": config_map("fetched-late")})
        with recording_errors() as errors:
            with servers.holding_fetches() as clients:
                refresh("my-app")
                address = eventually("a repo server fetches", lambda: clients)[0]
                [name] = (pod["metadata"]["name"] for pod in repo_servers() if pod["status"].get("podIP") == address)
                kubectl("delete", "pod", name, "--wait=false")
                eventually(
                    "the pod's containers have been told to end",
                    lambda: kubectl("logs", name, "--container=argocd-repo-server"),
                    lambda log: "attempting graceful shutdown" in log,
                )
                # Sidecars that do not wait for the repo server are gone by now.
                time.sleep(3)
            wait_for_config_map("fetched-late")
        self.assertEqual(errors, [])
        wait_for_rollout()

    def test_6_a_rolling_restart_shows_no_error_and_misses_no_change(self) -> None:
        old = {pod["metadata"]["name"] for pod in repo_servers()}
        changes: list[str] = []

        def change_and_list_pods() -> str:
            changes.append(change_secret())
            return kubectl("get", "pods", "--output=name")

        with recording_errors() as errors:
            kubectl("rollout", "restart", "deployment/argocd-repo-server")
            eventually("the old pods are gone", change_and_list_pods, lambda pods: not any(it in pods for it in old))
            wait_for_config_map(changes[-1])
        self.assertEqual([error for error in errors if not is_argo_cds_own(error)], [])
        wait_for_rollout()

    def test_7_a_change_beside_a_killed_container_is_followed(self) -> None:
        for container in RUNNER, BROKER:
            for pod in repo_servers():
                crash(pod, container)
            wait_for_config_map(change_secret())
            eventually(
                f"the kubelet has restarted {container} in both pods",
                lambda: [container_status(pod, container) for pod in repo_servers()],
                lambda statuses: all(status["restartCount"] == 1 and status["ready"] for status in statuses),
            )
            self.assertRegex(command("doctor"), f"{container} .* was restarted .*\n *It ended with status 137")

    def test_8_doctor_says_why_a_container_crashes(self) -> None:
        limit = "ARGOCD_TEMPLATING_MAX_MEMORY=1Gig"
        kubectl("set", "env", "deployment/argocd-repo-server", f"--containers={RUNNER}", limit)
        self.addCleanup(kubectl, "rollout", "undo", "deployment/argocd-repo-server")
        eventually(
            "doctor names the container and the mistake",
            lambda: command("doctor"),
            lambda diagnosis: f"problem  the container {RUNNER}" in diagnosis and "'1Gig'" in diagnosis,
        )

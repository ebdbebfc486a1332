"""Drives the node's cluster through kubectl."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

HERE = Path(__file__).parent
# This timeout only ends a test that has failed. A step takes a few seconds on an idle machine.
PATIENCE = 180

T = TypeVar("T")


def kubectl(*arguments: str, namespace: str | None = "argocd", stdin: str = "") -> str:
    command = ["kubectl", *([f"--namespace={namespace}"] if namespace else []), *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=2 * PATIENCE)
    if done.returncode != 0:
        raise AssertionError(f"{' '.join(command)}: {done.stdout}{done.stderr}")
    return done.stdout


def get(kind: str, name: str, namespace: str = "argocd") -> Any:
    """Returns the object, or an empty dictionary if there is none."""
    return json.loads(kubectl("get", kind, name, "--ignore-not-found", "--output=json", namespace=namespace) or "{}")


def apply(manifests: str) -> None:
    kubectl("apply", "--server-side", "--filename=-", namespace=None, stdin=manifests)


def eventually(what: str, ask: Callable[[], T], accept: Callable[[T], object] = bool) -> T:
    deadline = time.monotonic() + PATIENCE
    while not accept(answer := ask()):
        if time.monotonic() > deadline:
            raise AssertionError(f"it did not come true that {what}. The last answer was: {answer}\n{describe()}")
        time.sleep(0.5)
    return answer


def describe() -> str:
    columns = "--output=custom-columns=NAME:.metadata.name,SYNC:.status.sync.status,ERRORS:.status.conditions"
    tables = [kubectl("get", "pods"), kubectl("get", "applications", columns), kubectl("get", "renders", "-o", "wide")]
    return "\n".join([*tables, f"The logs are in {os.environ['NODE_DIR']}/log/pods."])


def repo_servers() -> list[Any]:
    """Returns the repo server's pods, without those that are being deleted."""
    pods = json.loads(kubectl("get", "pods", "--selector=app=repo-server", "--output=json"))["items"]
    return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]


def container_status(pod: Any, name: str) -> Any:
    return next(status for status in pod["status"]["containerStatuses"] if status["name"] == name)


def wait_for_rollout() -> None:
    kubectl("rollout", "status", "deployment/argocd-repo-server", f"--timeout={PATIENCE}s")


def crash(pod: Any, container: str) -> None:
    identifier = container_status(pod, container)["containerID"].removeprefix("containerd://")
    subprocess.run([HERE / "node", "crash", os.environ["NODE_DIR"], identifier], check=True)


@contextmanager
def recording_errors() -> Iterator[list[str]]:
    """Gives a list that afterwards holds every error that any Application has shown, however briefly."""
    errors: list[str] = []
    command = ["kubectl", "get", "applications", "--namespace=argocd", "--watch"]
    template = '--output=jsonpath={.metadata.name} {.status.conditions}{"\\n"}'
    with tempfile.NamedTemporaryFile() as file, subprocess.Popen([*command, template], stdout=file) as watch:
        seen = Path(file.name)
        try:
            eventually("the Applications are watched", seen.read_text)
            yield errors
            assert watch.poll() is None, "the watch of the Applications has ended early"
        finally:
            watch.terminate()
        errors += [line for line in seen.read_text().splitlines() if "Error" in line]

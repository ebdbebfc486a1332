#!/usr/bin/env python3
"""Gives generated templates to real Helm and to argocd-templating, and prints each one on which they differ.

A generator is a module in this folder with `generate(random) -> str`, and optionally `VALUES`, the text of
values.yaml. The two agree if they give the same bytes, or if both exit with status 1.
"""
import argparse
import importlib
import json
import re
import subprocess
import sys
import tempfile
from base64 import b64decode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

BATCH = 200
SECONDS_PER_RUN = 120
KUBE_VERSION = "1.34.3"
CHART = "apiVersion: v2\nname: case\nversion: 0.1.0\n"
CARRIER = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: case\ndata:\n"


@dataclass(frozen=True)
class Failure:
    """Only the status is compared, because Helm and the plugin word their errors differently."""

    status: int
    message: str


Answer = bytes | Failure


@dataclass(frozen=True)
class Renderer:
    command: Sequence[str]
    values: str

    def answers(self, templates: Sequence[str]) -> list[Answer]:
        """Renders all templates in one run, since Helm starts slowly, and halves the batch when the run fails."""
        outputs = self.run(templates) if templates else []
        if not isinstance(outputs, Failure):
            return [*outputs]
        if len(templates) == 1:
            return [outputs]
        middle = len(templates) // 2
        return self.answers(templates[:middle]) + self.answers(templates[middle:])

    def run(self, templates: Sequence[str]) -> list[bytes] | Failure:
        with tempfile.TemporaryDirectory() as chart:
            write_chart(Path(chart), templates, self.values)
            done = subprocess.run([*self.command, chart], capture_output=True, timeout=SECONDS_PER_RUN, check=False)
        if done.returncode != 0:
            return Failure(done.returncode, done.stderr.decode(errors="replace").strip()[:300])
        return [b64decode(text) for text in re.findall(rb'(?m)^  case\d+: "(.*)"$', done.stdout)]


def write_chart(chart: Path, templates: Sequence[str], values: str) -> None:
    """Each template is a `define` in a file of its own, and a ConfigMap carries their texts out in base64."""
    entries = (f'  case{number}: "{{{{ include "case{number}" . | b64enc }}}}"\n' for number in range(len(templates)))
    files = {"Chart.yaml": CHART, "values.yaml": values, "templates/case.yaml": CARRIER + "".join(entries)}
    for number, template in enumerate(templates):
        files[f"templates/_{number}.tpl"] = f'{{{{ define "case{number}" }}}}{template}{{{{ end }}}}'
    (chart / "templates").mkdir()
    for name, text in files.items():
        (chart / name).write_bytes(text.encode(errors="surrogateescape"))


def compare(helm: Renderer, ours: Renderer, templates: Sequence[str]) -> Iterator[tuple[str, Answer, Answer]]:
    """Yields each template with Helm's answer and ours. One that we refuse runs alone, to spare Helm's batch."""
    answered = [(template, ours.answers([template])[0]) for template in templates]
    rendered = [pair for pair in answered if isinstance(pair[1], bytes)]
    for batch in [rendered, *([pair] for pair in answered if isinstance(pair[1], Failure))]:
        for (template, got), expected in zip(batch, helm.answers([template for template, _ in batch]), strict=True):
            yield template, expected, got


def agree(expected: Answer, got: Answer) -> bool:
    if isinstance(expected, Failure) and isinstance(got, Failure):
        return got.status == 1
    return expected == got


def main() -> int:
    modules = {file.stem for file in Path(__file__).parent.glob("*.py")}
    generators = sorted(modules - {"runner", "charts"})
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("generator", choices=generators)
    parser.add_argument("--binary", default="target/debug/argocd-templating")
    parser.add_argument("--helm", default="helm", help="Helm 4.2.0")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=1000)
    arguments = parser.parse_args()

    sys.dont_write_bytecode = True
    generator = importlib.import_module(arguments.generator)
    values = getattr(generator, "VALUES", "")
    shared = ["--namespace", "team-a", "--kube-version", KUBE_VERSION]
    helm = Renderer([arguments.helm, "template", *shared, "demo"], values)
    ours = Renderer([arguments.binary, "render", *shared, "--name", "demo", "--offline"], values)
    random = Random(arguments.seed)
    different = refused = 0
    for start in range(0, arguments.count, BATCH):
        templates = [generator.generate(random) for _ in range(min(BATCH, arguments.count - start))]
        for template, expected, got in compare(helm, ours, templates):
            refused += isinstance(expected, Failure)
            if not agree(expected, got):
                different += 1
                print(f"{json.dumps(template)}\n  Helm: {expected!r}\n  ours: {got!r}", flush=True)
    print(f"{arguments.count - different}/{arguments.count} templates equal Helm, which refused {refused}")
    return 1 if different else 0


if __name__ == "__main__":
    sys.exit(main())

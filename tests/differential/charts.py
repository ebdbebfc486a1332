#!/usr/bin/env python3
"""Gives generated chart trees and value flags to real Helm and to argocd-templating, and reports where they differ.

Every chart prints its values, metadata and files. The two agree if they print the same bytes, or if both exit with 1.
"""
import argparse
import io
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

Files = dict[str, bytes]
Answer = tuple[int, bytes]

# There are few names, so that the layers of values collide often.
KEYS = ["a", "b", "enabled", "global", "exports", "tags"]
CHARTS = ["db", "web"]
ALIASES = ["one", "two"]
PATHS = ["a.txt", "b.md", ".x", "d/a.txt", "d/b.json", "d/e/c.txt", "e/a b", "crds/a.txt", "ci/a.yaml"]
# Helm visits subcharts that are not declared in an order that varies, so its answer may vary too.
HELM_RETRIES = 12
REPORT = """apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Template.Name }}
data:
  values: {{ toJson .Values }}
  chart: {{ toJson .Chart }}
  subcharts: {{ keys .Subcharts | sortAlpha | toJson }}
  files: {{ range $name, $_ := .Files }}{{ $name }};{{ end }}
"""


@dataclass
class Case:
    files: Files = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)


def values(random: Random, depth: int, names: Sequence[str] = ()) -> dict[str, Any]:
    def value(key: str) -> Any:
        if key in ("enabled", "tags") and random.random() < 0.7:
            return random.random() < 0.5 if key == "enabled" else {random.choice("ab"): random.random() < 0.5}
        if depth > 0 and random.random() < (0.6 if key in "ab" else 0.97):
            return values(random, depth - 1, names)
        return {} if key in names else random.choice([None, None, 1, 2.5, "x", "", True, False, [], [None, {"a": None}]])

    return {key: value(key) for key in random.sample([*KEYS, *names], random.randint(0, 4))}


def dependency(random: Random, name: str, alias: str) -> dict[str, Any]:
    local = alias or name
    paths = [".", "a", "b", "a.b", "global", "global.a", "exports", local]
    imports = [random.choice(["a", "b"]), {"child": random.choice(paths[1:-1]), "parent": random.choice(paths)}]
    optional = {
        "condition": ",".join(random.sample([f"{local}.enabled", "enabled", "global.enabled", " a.b", "a"], 2)),
        "tags": random.sample("ab", random.randint(1, 2)),
        "import-values": random.sample(imports, random.randint(1, 2)),
    }
    version = random.choice(["1.2.3", "1.x", "^1", "*", "~1.2", ">=1.0.0", "1.2.3", "2.x", ""])
    chosen = {key: value for key, value in optional.items() if random.random() < 0.4}
    return {"name": name, "version": version, **({"alias": alias} if alias else {}), **chosen}


def packaged(name: str, files: Files) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, content in files.items():
            entry = tarfile.TarInfo(f"{name}/{path}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def chart(random: Random, name: str, depth: int) -> Files:
    files: Files = {"templates/report.yaml": REPORT.encode()}
    dependencies: list[dict[str, Any]] = []
    for subchart, alias in zip(random.sample(CHARTS, random.randint(depth > 1, 2) if depth else 0), ALIASES):
        inner = chart(random, subchart, depth - 1)
        if random.random() < 0.3:
            files[f"charts/{subchart}-1.2.3.tgz"] = packaged(subchart, inner)
        else:
            files |= {f"charts/{subchart}/{path}": content for path, content in inner.items()}
        aliases = random.choice([[], [""], [""], [""], [alias], [alias], ["", alias]])
        dependencies += [dependency(random, subchart, alias) for alias in aliases]

    metadata: dict[str, Any] = {"apiVersion": random.choice(["v1", "v2", "v2"]), "name": name, "version": "1.2.3"}
    if name in CHARTS and random.random() < 0.1:
        metadata["type"] = "library"
    if dependencies and random.random() < 0.2:
        files["requirements.yaml"] = json.dumps({"dependencies": dependencies}).encode()
    elif dependencies or random.random() < 0.3:
        metadata["dependencies"] = dependencies
    files["Chart.yaml"] = json.dumps(metadata).encode()
    if random.random() < 0.9:
        files["values.yaml"] = json.dumps(values(random, 3, CHARTS + ALIASES if depth else ())).encode()
    return files


def tree(random: Random) -> Case:
    """Generates subcharts with aliases, conditions, tags, imports, globals and nulls."""
    case = Case(chart(random, "top", 2))
    for number in range(random.randint(0, 2)):
        case.files[f"{number}.yaml"] = json.dumps(values(random, 3, CHARTS + ALIASES)).encode()
        case.flags += ["-f", f"{number}.yaml"]
    return case


def assignments(random: Random) -> Case:
    """Generates `--set` and related flags, both well formed and damaged."""
    case = Case(chart(random, "top", 0) | {"1": b"one", "x": b"\xef\xbb\xbfx\n"})
    scalars = ["1", "x", "", "null", "TRUE", "007", "-5", "+5", "0", "1.5", "{x,1}", "{}", r"x\,y", "x=y", "é", "1e3"]
    json_values = ['{"a":null}', "[1,{}]", '"x"', "1", "null", "", " true ", "[", '1 b=2']
    for _ in range(random.randint(1, 3)):
        flag = random.choice(["--set", "--set", "--set", "--set-string", "--set-json", "--set-literal", "--set-file"])
        choices = {"--set-json": json_values, "--set-file": ["1", "x", "{1,x}", ""]}.get(flag, scalars)
        steps = [".a", ".b", ".b", "[0]", "[0]", "[2]", r"\.a"]
        paths = [random.choice("abcd") + "".join(random.choices(steps, k=random.randint(0, 3))) for _ in range(2)]
        text = ",".join(f"{path}={random.choice(choices)}" for path in paths[: random.randint(1, 2)])
        if random.random() < 0.25:
            cut = random.randint(0, len(text))
            text = text[:cut] + random.choice(["", *".,=[]{}\\ -"]) + random.choice(["", text[cut:]])
        case.flags.append(f"{flag}={text}")
    return case


def patterns(random: Random) -> Case:
    """Generates patterns for `.helmignore` and `.Files.Glob`."""
    def pattern(parts: Sequence[str]) -> str:
        return "".join(random.choices(parts, k=random.randint(1, 4)))

    shared = ["*", "*", "?", "/", "d/", "d", "e", "a", ".txt", ".", "[a-c]", "[ab]", "[!a]", "[^a]", r"\a"]
    globs = [pattern([*shared, "**", "**", "{a,b}", "{d,e}/", "["]) for _ in range(20)]
    listing = "{{{{ range $name, $_ := .Files.Glob `{0}` }}}} {{{{ $name }}}}{{{{ end }}}}"
    files = chart(random, "top", 0) | {path: b"x" for path in PATHS}
    files[".helmignore"] = "\n".join(pattern(shared) for _ in range(random.randint(0, 3))).encode()
    files["templates/globs.yaml"] = "\n".join(f"# {glob}:{listing.format(glob)}" for glob in globs).encode()
    return Case(files)


def documents(random: Random) -> Case:
    """Generates documents that test splitting, sorting and hooks."""
    def document() -> str:
        kind = random.choice(["Secret", "Service", "Namespace", "Zebra", "Ant", "''"])
        hook = random.choice(["", "", "", "pre-install", "Post-Delete, test", "test-success", "other", "pre-upgrade,"])
        annotations = f"{{helm.sh/hook: '{hook}'}}" if hook else random.choice(["{}", "null", "{a: 1}"])
        return f"kind: {kind}\nmetadata:\n  annotations: {annotations}\ntext: |+\n  x"

    gaps = ["\n---\n", "\n---", "\n\n---  \n\n", "\r\n---\r\n", "\n--- # c\n", "\n---\n---\n", "\n \n---\n# c\n---\n"]
    files = chart(random, "top", 0)
    for name in random.sample(["templates/a.yaml", "templates/d/b.txt", "templates/_c", "crds/a.yaml", "crds/d/b.YML"], 3):
        body = "".join(random.choice(gaps) + document() for _ in range(random.randint(0, 3)))
        files[name] = (body[random.choice([0, 1]) :] + random.choice(["", "\n", "\n\n", " \n---"])).encode()
    return Case(files)


def schemas(random: Random) -> Case:
    """Generates a `values.schema.json`, valid or not, in one of several drafts."""
    def schema(depth: int) -> Any:
        types = ["object", "object", "string", "number", "integer", "boolean", "null", "array"]
        keywords: dict[str, Callable[[], Any]] = {
            "type": lambda: random.choice([random.sample(types, 6), sorted(set(types)), random.choice(types)]),
            "required": lambda: random.sample("ab", random.randint(0, 1)),
            "enum": lambda: random.sample([1, 2.5, "x", "", True, False, None, {}, []], random.choice([0, 8, 8, 8])),
            "description": lambda: random.choice(["text"] * 9 + [None]),
            "pattern": lambda: random.choice(["^x", r"^[\w-.]*$", "{{|x", "(?=x)"]),
            "format": lambda: random.choice(["ipv4", "uri-reference", "unknown"]),
            "$ref": lambda: random.choice(["#/definitions/d", "#/x-parts/e/f"] * 5 + ["#/definitions/gone"]),
            "x-other": lambda: {"type": 1},
        } | {key: lambda: random.choice([0, 1, 2]) for key in ["minimum", "maximum", "minLength", "maxItems"]}
        if depth:
            keywords |= {key: lambda: schema(depth - 1) for key in ["items", "additionalProperties", "not"]}
            keywords |= {key: lambda: [schema(depth - 1), schema(depth - 1)] for key in ["anyOf", "allOf", "oneOf"]}
        chosen = {key: keywords[key]() for key in random.sample(sorted(keywords), random.randint(0, 2))}
        if depth and random.random() < 0.3:
            chosen |= {key: schema(depth - 1) for key in ["if", "then", "else"] if random.random() < 0.8}
        if depth:
            chosen["properties"] = {key: schema(depth - 1) for key in random.sample("ab", random.randint(0, 2))}
        return chosen if depth == 2 or random.random() < 0.95 else random.random() < 0.5

    draft = random.choice(["", "schema#", "draft-04/schema#", "draft-07/schema#", "draft-07/schema", "draft/2019-09/schema"])
    root = schema(2) | {"definitions": {"d": {"maximum": 2}}, "x-parts": {"e": {"f": schema(0)}}}
    root |= {"$schema": f"http://json-schema.org/{draft}"} if draft else {}
    root |= {"$id": "https://charts.example/top"} if random.random() < 0.3 else {}
    return Case(chart(random, "top", 0) | {"values.schema.json": json.dumps(root).encode()}, ["--set", "b=1"])


KINDS = {kind.__name__: kind for kind in [tree, assignments, patterns, documents, schemas]}


def answer(command: Sequence[str], folder: Path) -> Answer:
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=120, check=False)
    return done.returncode, done.stdout


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kind", choices=KINDS, action="append", help="default: all")
    parser.add_argument("--binary", default="target/debug/argocd-templating")
    parser.add_argument("--helm", default="helm", help="Helm 4.2.0")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=200, help="of each kind")
    arguments = parser.parse_args()

    shared = ["--namespace", "team-a", "--kube-version", "1.34.3"]
    helm = [arguments.helm, "template", "demo", ".", "--include-crds", "--skip-tests", *shared]
    ours = [str(Path(arguments.binary).resolve()), "render", ".", "--name", "demo", "--offline", *shared]
    all_equal = True
    for kind in arguments.kind or KINDS:
        different = refused = 0
        for number in range(arguments.count):
            case = KINDS[kind](Random(f"{arguments.seed}/{kind}/{number}"))
            folder = Path(tempfile.mkdtemp(prefix=f"{kind}-{number}-"))
            for name, content in case.files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
            got = answer(ours + case.flags, folder)
            refused += got[0] == 1
            if any(answer(helm + case.flags, folder) == got for _ in range(HELM_RETRIES if kind == "tree" else 1)):
                shutil.rmtree(folder)
            else:
                different += 1
                print(f"differs: {folder} {json.dumps(case.flags)}", flush=True)
        print(f"{kind}: {arguments.count - different}/{arguments.count} equal Helm, with {refused} refused", flush=True)
        all_equal &= different == 0
    return 0 if all_equal else 1


if __name__ == "__main__":
    sys.exit(main())

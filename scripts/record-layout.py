#!/usr/bin/env python3
"""Writes .cargo/layout.ld, which has the linker put the code that usually runs side by side.

It runs a release build under valgrind: on charts from a folder, and as a sidecar in the benchmark `idle`.
It needs x86-64 Linux, where Rust links with lld, and all that the benchmarks need.
"""
import argparse
import os
import re
import shutil
import subprocess
import tempfile
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
PROGRAM = "argocd-templating"
SAMPLED_CHARTS = 60
# A whole module is taken if this share of it runs. That keeps the list short, and true after most changes.
ENOUGH_OF_A_MODULE = 0.7

# Valgrind logs each block of code when it first translates it, so a process that is killed loses nothing.
TRACER = """#!/bin/sh
exec {valgrind} --tool=none --vex-guest-chase=no --trace-flags=10000000 --trace-notbelow=999999999 \\
  --log-file="{folder}/$1.%p.log" "{folder}/program" "$@"
"""


@dataclass(frozen=True)
class Section:
    """A function, or an object file of the C library."""

    address: int
    size: int
    # The linker's patterns that match it, from the widest to the narrowest.
    patterns: tuple[str, ...]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("charts", type=Path, help="a folder of charts that have their dependencies")
    charts = parser.parse_args().charts
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        sections = build(folder)
        trace(folder, charts)
        renders = runs_of("render", folder, sections)
        counts = Counter(section for run in renders for section in run)
        groups = {
            "Nearly all renders": {section for section, count in counts.items() if count > 0.8 * len(renders)},
            "Many renders": {section for section, count in counts.items() if count > 0.25 * len(renders)},
            "generate": set().union(*runs_of("generate", folder, sections)),
            "Some renders": set(counts),
            "The runner": set().union(*runs_of("runner", folder, sections)),
            "The broker": set().union(*runs_of("broker", folder, sections)),
        }
    (PROJECT / ".cargo/layout.ld").write_text("".join(f"{line}\n" for line in script(groups, sections)))
    # Cargo does not know that the program depends on the script.
    (PROJECT / "src/main.rs").touch()


def build(folder: Path) -> list[Section]:
    link = ["-C", f"link-arg=-Wl,-Map={folder}/map"]
    subprocess.run(["cargo", "rustc", "--release", "--bin", PROGRAM, "--", *link], cwd=PROJECT, check=True)
    shutil.copy(PROJECT / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / PROGRAM, folder / "program")
    rows = re.findall(r"(?m)^ *(\w+) +\w+ +(\w+) +\d+ +(\S+):\((\.text\S*)\)$", (folder / "map").read_text())
    return [Section(int(address, 16), int(size, 16), patterns(file, name)) for address, size, file, name in rows]


def patterns(file: str, section: str) -> tuple[str, ...]:
    """Only the narrowest has a Rust function's hash, which tells the instances of a generic function apart."""
    if member := re.search(r"/libc\.a\((.*)\)$", file):
        return (f"*libc.a:{member[1]}(.text .text.*)",)
    if section == ".text":
        assembly = re.search(r"\.rlib\([0-9a-f]{16}(-.*)\)$", file)
        return (f"*.rlib:*{assembly[1]}(.text)",) if assembly else ()
    whole = re.sub(r"\.(llvm\.)?[0-9]+$", "", section)
    path = re.match(r"(.*?_ZN)(.*)17h[0-9a-f]{16}E", section)
    parents = [path[1] + path[2][:end] for end in ends_of_names(path[2])] if path else []
    return tuple(f"*({name}*)" for name in [*parents, whole])


def ends_of_names(path: str) -> Iterator[int]:
    """In a mangled path, each name follows its length."""
    end = 0
    while length := re.match(r"\d+", path[end:]):
        end += length.end() + int(length[0])
        yield end


def trace(folder: Path, charts_folder: Path) -> None:
    tracer = folder / PROGRAM
    tracer.write_text(TRACER.format(valgrind=shutil.which("valgrind") or "valgrind", folder=folder))
    tracer.chmod(0o755)
    found = {file.parent for file in charts_folder.rglob("Chart.yaml")}
    charts = sorted(chart for chart in found if chart.parent.parent not in found)
    for chart in charts[:: max(1, len(charts) // SAMPLED_CHARTS)]:
        flags = ["--name=release", "--namespace=team", "--kube-version=1.34.3", "--offline", f"--values={os.devnull}"]
        subprocess.run([tracer, "render", chart, *flags], capture_output=True, check=False)
    # Under valgrind the benchmark misses its targets, so its status says nothing.
    benchmark = ["cargo", "bench", "--profile", "dev", "--bench", "targets", "--", "idle"]
    subprocess.run(benchmark, cwd=PROJECT, env=os.environ | {"RIG_PLUGIN": str(tracer)}, check=False)


def runs_of(command: str, folder: Path, sections: Sequence[Section]) -> list[set[Section]]:
    starts = [section.address for section in sections]
    logs = [log.read_text(errors="replace") for log in folder.glob(f"{command}.*.log")]
    if not logs:
        raise SystemExit(f"{command} never ran: see the output above")
    addresses = (re.findall(r"(?m)^==== SB .*?\] 0x(\w+)", log) for log in logs)
    return [{sections[bisect_right(starts, int(address, 16)) - 1] for address in run} for run in addresses]


def script(groups: dict[str, set[Section]], sections: Sequence[Section]) -> Iterator[str]:
    yield "/* Written by scripts/record-layout.py. docs/performance.md says what it is for. */"
    yield "SECTIONS { .text.used : {"
    unplaced = {section for section in sections if section.patterns}
    for title, used in groups.items():
        chosen = choose(used & unplaced, unplaced)
        unplaced = {section for section in unplaced if chosen.isdisjoint(section.patterns)}
        yield from ["", f"/* {title} */", *sorted(chosen)]
    yield from ["", "} } INSERT BEFORE .text;"]


def choose(used: set[Section], unplaced: set[Section]) -> set[str]:
    """For each used section, the widest pattern that brings little unused code along."""
    total: dict[str, int] = defaultdict(int)
    in_use: dict[str, int] = defaultdict(int)
    for section in unplaced:
        for pattern in section.patterns:
            total[pattern] += section.size
            in_use[pattern] += section.size * (section in used)
    dense = {pattern for pattern in total if in_use[pattern] >= total[pattern] * ENOUGH_OF_A_MODULE}
    return {next((wide for wide in section.patterns if wide in dense), section.patterns[-1]) for section in used}


if __name__ == "__main__":
    main()

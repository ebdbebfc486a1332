"""Generates version constraints, mostly valid, and tries each on versions that lie close to its bounds."""
import json
from random import Random

OPERATORS = ["", "=", "!=", ">", "<", ">=", "=>", "<=", "=<", "~", "~>", "^"]
PRERELEASES = ["0", "1", "10", "a", "a.1", "a.b", "rc-1", "-"]
STRAYS = ["", " ", ",", ".", "-", "+", "|", "v", "0", "x", "=", " - ", "\t", "_"]


def generate(random: Random) -> str:
    constraint = random.choice(["||", " || "]).join(alternative(random) for _ in range(random.choice([1, 1, 1, 2])))
    versions = [version(random, "012") for _ in range(40)]
    if random.random() < 0.2:
        constraint = damage(random, constraint)
    if random.random() < 0.1:
        versions[0] = damage(random, versions[0])
    first, second = (f"(semver {json.dumps(text)})" for text in versions[:2])
    matches = f"{{{{ range list {' '.join(map(json.dumps, versions))} }}}}"
    matches += f"{{{{ semverCompare {json.dumps(constraint)} . | int }}}}{{{{ end }}}}"
    return matches + f" {{{{ {first} }}}} {{{{ {first}.IncPatch }}}} {{{{ {first}.Compare {second} }}}}"


def alternative(random: Random) -> str:
    def term() -> str:
        if random.random() < 0.1:
            return f"{version(random, '0012x')} - {version(random, '0122*')}"
        return random.choice(OPERATORS) + random.choice(["", "", " "]) + version(random, "00001112xX*")

    return random.choice([" ", ",", " , "]).join(term() for _ in range(random.choice([1, 1, 2])))


def version(random: Random, numbers: str) -> str:
    text = random.choice(["", "", "v"]) + ".".join(random.choices(numbers, k=random.choice([1, 2, 3, 3])))
    if random.random() < 0.3:
        text += "-" + random.choice(PRERELEASES)
    return text + ("+build.01" if random.random() < 0.1 else "")


def damage(random: Random, text: str) -> str:
    position = random.randint(0, len(text))
    return text[:position] + random.choice(STRAYS) + text[position + random.randint(0, 1) :]

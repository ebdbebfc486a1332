"""Generates YAML to read, well formed and damaged, and values to write as YAML and TOML.

Error messages are compared too. Fewer than one case in a thousand differs in that alone: a text with two mistakes, of
which each program names another, or a message in which Go prints a map.
"""
import json
from base64 import b64encode
from collections.abc import Sequence
from random import Random

PLAIN = """a b c key x-y a.b é 日本 😀 y N yes Off TRUE tRue ~ null NULL 0 -0 -0.0 1 +1 -17 007 089 0o17 0x1F 0X_f 0b11 0b-1
    -0b1 0o-7 1_000 _1 1. .5 ._5 .5_0 -.5 1e3 1E-7 1e999 1.10 16777217.0 1e21 3e38 4e38 .inf -.INF .nan 22:22 80:80 1:2.5
    9223372036854775807 9223372036854775808 +9223372036854775808 -9223372036854775809 18446744073709551616 2024-1-2
    2024-02-30 2001-12-14T21:59:43.10-05:00 2001-12-14t1:2:3Z 2001-12-14T21:59:43 << = a:b a#b -a ?a :a a? a,b a]
    http://x?y --- ... ---a""".split() + ["a b", "a  b", "a\tb", "2001-12-14  21:59:43,5"]
TAGS = ["!", "!x", "!!str", "!!int", "!!float", "!!bool", "!!null", "!!binary", "!!timestamp", "!!merge", "!!map", "!!set",
        "!e!int", "!<tag:yaml.org,2002:int>", "!!i%6Et", "!%C3%A9"]
QUOTED = ["a", "b c", " ", "  ", "\t", "\n", "\n\n", "\n   ", "é", "#", ": ", "''", "1", "YWJj", "\u2028", "\u0085"]
ESCAPES = [r"\n", r"\t", r"\"", r"\\", r"\ ", r"\0", r"\e", r"\N", r"\_", r"\L", r"\x41", r"\u00e9", r"\U0001F600", "\\\n"]
DAMAGE = [*" \t\n\n:-?,[]{}#&*!|>'\"%@`\\a\r", ": ", "- ", "? ", " #", "\n ", "\n  ", "\r\n", "\n---\n", "\n...\n", "--- ",
          "\u0085", "\u2028", "\u2029", "\x01", "\x7f", "\udcff", "\udcc3", r"\/", r"\ud800", "&a ", "*a", "{{ a }}", "|\n"]
PREAMBLES = ["---\n", "--- ", "# comment\n", "\ufeff", "\n\n", "%YAML 1.1\n---\n", "%YAML 1.2\n---\n",
             "%TAG !e! tag:yaml.org,2002:\n---\n", "%TAG ! tag:yaml.org,2002:\n---\n"]
TEXT = [*"    \n\n\t'\"\\#:-?,[{&*!|>%@`<", ": ", " #", "\r", "\u00a0", "\u0085", "\u2028", "\ufeff", "\x1b", "\0", "😀"]
WORDS = ["word", "a", "longer-word", "éé", "日本語", "it's", "0123456789", "x" * 30]
KEY_PARTS = [*"aAbZ_-.0012 é٣", "10", "007"]


def generate(random: Random) -> str:
    """Returns a template that shows how one generated document is read, or how one generated value is written."""
    if random.random() < 0.7:
        text = damaged(random, document(random)) if random.random() < 0.6 else document(random)
        reader = "fromYamlArray" if text.lstrip().startswith(("- ", "[")) else "fromYaml"
        return pipeline(text, reader, "toJson")
    writer = random.choice(["toYaml", "toYaml", "toYamlPretty", "toToml"])
    if random.random() < 0.2:
        return pipeline(text_to_write(random) + random.choice(["", "", "", "\udcff", "\x7f"]), writer)
    return pipeline(json.dumps({"root": value(random, 3)}), "fromJson", writer)


def pipeline(text: str, *functions: str) -> str:
    encoded = b64encode(text.encode(errors="surrogateescape")).decode()
    return "{{ " + " | ".join([f'"{encoded}"', "b64dec", *functions]) + " }}"


def joined(random: Random, parts: Sequence[str], most: int) -> str:
    return "".join(random.choices(parts, k=random.randint(0, most)))


def document(random: Random) -> str:
    preamble = random.choice(PREAMBLES) if random.random() < 0.15 else ""
    anchors = "first: &a {p: 1, q: [2]}\nsecond: &b 3\n" if random.random() < 0.4 else ""
    if random.random() < 0.15:
        return preamble + flow(random, 0, 3)
    body = anchors + block_mapping(random, 0, 3) if anchors else block(random, random.choice([0, 0, 0, 0, 2]), 3)
    return preamble + body + random.choice(["\n", "\n", "", "\n\n", "\n  "])


def damaged(random: Random, text: str) -> str:
    for _ in range(random.choice([1, 1, 1, 2, 3])):
        start = random.randint(0, len(text))
        text = text[:start] + joined(random, DAMAGE, 2) + text[start + random.choice([0, 0, 1, 1, 2, 5]):]
    return text


def block(random: Random, indent: int, depth: int) -> str:
    return random.choice([block_mapping, block_mapping, block_sequence])(random, indent, depth)


def block_mapping(random: Random, indent: int, depth: int) -> str:
    def entry() -> str:
        if random.random() < 0.05:
            return f"? {scalar(random, indent)}\n{' ' * indent}:{block_value(random, indent, depth)}"
        if random.random() < 0.06:
            return "<<: " + random.choice(["*a", "[*a, {p: 2, r: 3}]", "{a: 1}", "*b"])
        return key(random) + random.choice([":", ":", ":", " :"]) + block_value(random, indent, depth)
    return lines(random, indent, [entry() for _ in range(random.randint(1, 3))])


def block_sequence(random: Random, indent: int, depth: int) -> str:
    def item() -> str:
        if depth and random.random() < 0.3:
            return "- " + block(random, indent + 2, depth - 1).lstrip(" ")
        return "-" + block_value(random, indent, depth)
    return lines(random, indent, [item() for _ in range(random.randint(1, 3))])


def lines(random: Random, indent: int, entries: Sequence[str]) -> str:
    endings = [""] * 12 + [" # comment", "\n", "\n# comment", " ", "\t"]
    return "\n".join(" " * indent + entry + random.choice(endings) for entry in entries)


def block_value(random: Random, indent: int, depth: int) -> str:
    match random.random():
        case chance if chance < 0.3 and depth:
            return f" {properties(random)}\n" + block(random, indent + random.choice([0, 1, 2, 2, 2, 4]), depth - 1)
        case chance if chance < 0.45:
            return " " + flow(random, indent, 2)
        case chance if chance < 0.6:
            return " " + properties(random) + block_scalar(random, indent)
        case chance if chance < 0.65:
            return ""
    return random.choice([" ", " ", " ", "\n" + " " * (indent + 1)]) + scalar(random, indent)


def block_scalar(random: Random, indent: int) -> str:
    header = random.choice("|>") + random.choice(["", "", "-", "+", "2", "1-", "+2", " # comment"])
    texts = ["text", "more text", "", "", " deeper", "\ttab", "# hash", "a: b", "end ", " ", "a\u2028"]
    margins = [" " * (indent + 2)] * 8 + [""]
    return header + "".join("\n" + random.choice(margins) + random.choice(texts) for _ in range(random.randint(0, 4)))


def flow(random: Random, indent: int, depth: int) -> str:
    def node() -> str:
        return flow(random, indent, depth - 1) if depth and random.random() < 0.25 else scalar(random, indent)

    def pair() -> str:
        return random.choice(["", "", "", "", "? "]) + key(random) + random.choice([": ", ": ", ": ", ":"]) + node()

    brackets, makers = random.choice([("[]", [node] * 5 + [pair]), ("{}", [pair] * 5 + [node])])
    separator = random.choice([", ", ", ", ",", ",\n", " ,\n" + " " * (indent + 1), ", # comment\n "])
    entries = separator.join(random.choice(makers)() for _ in range(random.randint(0, 3)))
    return brackets[0] + entries + random.choice(["", "", "", " ", "\n", "," if entries else ""]) + brackets[1]


def key(random: Random) -> str:
    """Keys that differ only in type are left to chance, because Helm keeps one of them at random."""
    match random.random():
        case chance if chance < 0.1:
            return properties(random) + random.choice(PLAIN)
        case chance if chance < 0.103:
            return random.choice("ké") * random.randint(1022, 1026)
    return random.choice(["a", "b", "c", "p", "two words", '"quoted"', "'single'"])


def properties(random: Random) -> str:
    anchor = random.choice(["&a ", "&b ", "&c "]) if random.random() < 0.06 else ""
    tag = random.choice(TAGS) + " " if random.random() < 0.05 else ""
    return random.choice([anchor + tag, tag + anchor])


def scalar(random: Random, indent: int) -> str:
    match random.random():
        case chance if chance < 0.04:
            return random.choice(["*a", "*b"])
        case chance if chance < 0.15:
            return properties(random) + "'" + joined(random, QUOTED, 4) + "'"
        case chance if chance < 0.3:
            return properties(random) + '"' + joined(random, QUOTED + ESCAPES, 4) + '"'
        case chance if chance < 0.38:
            return "one" + random.choice(["\n", " \n", "\n\n", "\n \n\n"]) + " " * (indent + 1) + random.choice(PLAIN)
    return properties(random) + random.choice(PLAIN)


def value(random: Random, depth: int) -> object:
    match random.random():
        case chance if chance < 0.25 and depth:
            # A map has at most two keys, because Helm's order of three can have a cycle, and then varies.
            return {key_to_write(random): value(random, depth - 1) for _ in range(random.randint(0, 2))}
        case chance if chance < 0.4 and depth:
            return [value(random, depth - 1) for _ in range(random.randint(0, 3))]
        case chance if chance < 0.5:
            return random.choice([None, True, 0, -0.0, 8080, 1e6, 1234567.5, 1e-5, 2.0**63, 2.0**64, -1e19, 1e21, 1e300])
    return text_to_write(random)


def key_to_write(random: Random) -> str:
    return joined(random, KEY_PARTS, 4) if random.random() < 0.7 else text_to_write(random)


def text_to_write(random: Random) -> str:
    match random.random():
        case chance if chance < 0.3:
            return random.choice(PLAIN)
        case chance if chance < 0.6:
            return joined(random, TEXT + WORDS, 5)
    gaps = [" "] * 20 + random.choices(TEXT + ["  "] * 5, k=2)
    return "".join(random.choice(WORDS) + random.choice(gaps) for _ in range(random.randint(5, 30))) + joined(random, WORDS, 1)

"""Generates calls of Sprig's functions, mostly with arguments of the right kind and sometimes with any other."""
from collections.abc import Callable, Sequence
from random import Random

Maker = Callable[[Random], str]

WORDS = [
    "a", "b", "ab", "foo", "Bar", "HTTP", "X", "x", "2", "20", "3rd", " ", " ", "  ", "_", "-", ".", ",", "/", "\n",
    "\t", "'", '"', "\\", "$", "+", "é", "É", "ß", "İ", "ǆ", "ᾳ", "ა", "K", "ſ", "日本", "😀", "٣", "Ⅷ", "«", "\u00a0",
    "\u0085", "\u2003", "\ufffd", "\udcff", "\udce2\udc82", "\0",
]
NUMERALS = [
    "", "+", "-", "0", "0", "1", "7", "8", "10", "0x", "0b", "0o", "f", "_", ".", ".0", ".5", "e", "e3", "p2", " ",
    "inf", "NaN", "9223372036854775807", "9223372036854775808", "18446744073709551616",
]
NUMBERS = [
    "0", "1", "-1", "2", "3", "10", "0.1", "0.2", "-0.0", "1.5", "-2.5", "2.675", "1e6", "1e21", "1e-7", "1e300",
    "5e-324", "9007199254740993", "9223372036854775807", "-9223372036854775808", "(int64 1)", "(float64 1)", "true",
    "false", "nil", "1i", '(index "a" 0)',
]
UNUSUAL_LISTS = ["(concat)", "(until 3)", '(splitList "," "b,a,,a")', "(chunk 1 (list 1 2))", '(regexSplit "" "" 0)']
UNUSUAL_MAPS = ["(merge nil)", '(split "," "x")', "(deepCopy .Values)"]
PATH_PARTS = ["/", "/", "/", ".", "..", "a", "b.c", ".d", "e.", "\\", "é"]
URL_PARTS = [
    "http://", "HTTPS://", "db://", "mailto:", "//", "/", "/", "a", "example.com", ":", ":80", "@", "u:p@", "?",
    "q=1", "#", "%20", "%2F", "%25", "%c3%a9", "%", "%zz", "[", "]", "[::1]", "[fe80::1%25en0]", "[1.2.3.4]",
    "[::ffff:1.2.3.4]", " ", "é", "*", "!", "+", ",", "<", "|", "\t", "1", ".",
]
BASE64_PARTS = ["YWJj", "YQ", "YWI", "Y", "/+", "=", "==", "\n", "\r\n", " ", "-", "é"]
BASE32_PARTS = ["MFRGGZDF", "ME", "MFRA", "MFRGG", "M", "7", "=", "===", "====", "======", "\n", "a", "1"]
PATTERN_ATOMS = [
    "a", "a", "b", "k", "S", "é", "日", ".", ".", "^", "$", " ", "-", "{", "}", "]", "{,2}", "{01}", r"\d", r"\D",
    r"\w", r"\W", r"\s", r"\S", r"\b", r"\B", r"\A", r"\z", r"\.", r"\<", r"\_", r"\n", r"\x61", r"\x{e9}",
    r"\x{FFFD}", r"\141", r"\0", r"\Qa.\E", r"\Q\E", r"\pL", r"\PL", r"\p{Lu}", r"\p{^Han}", r"\p{greek}",
    r"\p{Any}", "(?i)", "(?m)", "(?s)", "(?U)", "(?-i)", "",
]
PATTERN_FAULTS = [
    "(", ")", "[", "\\", "*", "{2}", "{1001}", "{3,2}", "{40}{40}", r"\1", r"\8", r"\e", r"\Z", r"\C", r"\x6",
    r"\x{110000}", r"\x{D800}", r"\é", r"\p{Nope}", r"\p{", r"\pé", r"\Q", "(?x)", "(?-)", "(?)", "(?=a)",
    "(?P<>a)", "(?P<é>a)", "[z-a]", "[[:nope:]]", r"[a-\d]", r"[\b]", "\udcff", "(a{40}){40}",
]
CLASS_MEMBERS = [
    "a", "b", "k", "a-c", "A-Z", "0-9", "é", "-", "]", "[", "^", "&&", "~~", ".", ":", " ", r"\w", r"\W", r"\d",
    r"\S", r"\]", r"\n", r"\x00-\x{10FFFF}", "[:alpha:]", "[:^upper:]", "[:space:]", "[:punct:]", r"\p{Ll}", r"\PN",
]
GROUP_OPENINGS = ["(", "(", "(?:", "(?i:", "(?s-m:", "(?P<n>", "(?<m1>"]
REPETITIONS = [""] * 10 + ["*", "*", "+", "+", "?", "*?", "+?", "??", "{2}", "{0}", "{1,}", "{0,2}", "{1,2}?"]
SUBJECT_PARTS = [
    "a", "a", "b", "ab", "A", "k", "K", "s", "ſ", "é", "É", "日", "α", "1", " ", "\n", "\v", "-", ".", "{", "]", "<",
    "\udcff", "\udce2\udc82", "\ufffd",
]
TEMPLATE_PARTS = [
    "-", "x", "é", "$0", "$1", "$2", "${1}", "$n", "${n}", "${m1}", "$01", "$$", "$", "${", "}", "\\1", "\udcff",
]
TYPE_NAMES = [
    "string", "int", "int64", "float64", "bool", "map", "slice", "invalid", "<nil>", "[]string", "[]interface {}",
    "map[string]interface {}", "common.Capabilities", "ptr",
]


def literal(text: str) -> str:
    """Returns a Go string literal. A lone surrogate stands for a byte that is not UTF-8."""
    plain = range(32, 127)
    data = text.encode(errors="surrogateescape")
    return '"' + "".join(chr(b) if b in plain and b not in b'"\\' else f"\\x{b:02x}" for b in data) + '"'


def joined(random: Random, parts: Sequence[str], most: int) -> str:
    return "".join(random.choices(parts, k=random.randint(0, most)))


def text_of(parts: Sequence[str], most: int) -> Maker:
    return lambda random: literal(joined(random, parts, most))


def one_of(*choices: str | Maker) -> Maker:
    def make(random: Random) -> str:
        choice = random.choice(choices)
        return choice if isinstance(choice, str) else choice(random)
    return make


def several(maker: Maker, most: int = 3) -> Maker:
    return lambda random: " ".join(maker(random) for _ in range(random.randint(0, most)))


def fraction(random: Random) -> str:
    return repr(round(random.uniform(-99, 99), random.randint(0, 9)))


text, short = text_of(WORDS, 9), text_of(WORDS, 2)
numeral = text_of(NUMERALS, 4)
count = one_of(*map(str, [*range(-3, 13), 20]))
key = one_of('"a"', '"b"', '"c"', '"_0"', '""')
number = one_of(one_of(*NUMBERS), one_of(*NUMBERS), numeral, fraction)
scalar = one_of("nil", ".Values.absent", "true", "false", "0", "1", "1.0", "(int64 1)", '""', '"1"', short, number)


def any_value(random: Random, depth: int = 2) -> str:
    if depth == 0 or random.random() < 0.5:
        return scalar(random)
    return random.choice([a_list, a_map])(random, depth - 1)


def a_list(random: Random, depth: int = 2) -> str:
    if random.random() < 0.25:
        return random.choice(UNUSUAL_LISTS)
    return f"(list {several(lambda r: any_value(r, depth), 5)(random)})"


def a_map(random: Random, depth: int = 2) -> str:
    if random.random() < 0.05:
        return random.choice(UNUSUAL_MAPS)
    return f"(dict {several(lambda r: f'{key(r)} {any_value(r, depth)}', 4)(random)})"


def nested_map(random: Random, depth: int = 3) -> str:
    """Generates nested maps with few keys, so that two such maps overlap."""
    def inner(r: Random) -> str:
        return nested_map(r, depth - 1) if depth and r.random() < 0.5 else any_value(r, 1)
    return f"(dict {several(lambda r: f'{key(r)} {inner(r)}', 4)(random)})"


def url_parts(random: Random) -> str:
    names = ["scheme", "host", "path", "query", "opaque", "fragment", "userinfo"]
    entries = [f'"{name}" {text_of(URL_PARTS, 2)(random)}' for name in names if random.random() < 0.5]
    return f"(dict {' '.join(entries)})"


def expression(random: Random, depth: int = 2) -> str:
    def operand() -> str:
        match random.random():
            case chance if chance < 0.02:
                return random.choice(PATTERN_FAULTS)
            case chance if chance < 0.2:
                return "[" + random.choice(["", "", "^"]) + joined(random, CLASS_MEMBERS, 3) + "]"
            case chance if chance < 0.4 and depth:
                return random.choice(GROUP_OPENINGS) + expression(random, depth - 1) + ")"
        return random.choice(PATTERN_ATOMS)

    def branch() -> str:
        return "".join(operand() + random.choice(REPETITIONS) for _ in range(random.choice([0, 1, 1, 1, 2, 2, 3])))
    return "|".join(branch() for _ in range(random.choice([1, 1, 1, 2, 3])))


def pattern(random: Random) -> str:
    return literal(expression(random))


def with_must(names: str) -> str:
    return " ".join(f"{name} must{name[0].upper()}{name[1:]}" for name in names.split())


subject = text_of(SUBJECT_PARTS, 10)
SIGNATURES: dict[str, list[Maker]] = {
    "hello": [],
    "trim nospace initials upper lower title untitle swapcase camelcase snakecase kebabcase regexQuoteMeta": [text],
    "b64enc b32enc sha1sum sha256sum sha512sum adler32sum": [text],
    "b64dec": [text_of(BASE64_PARTS, 4)],
    "b32dec": [text_of(BASE32_PARTS, 4)],
    "contains hasPrefix hasSuffix trimAll trimall trimPrefix trimSuffix split splitList": [short, text],
    "trunc abbrev repeat indent nindent wrap": [count, text],
    "substr abbrevboth": [count, count, text],
    "wrapWith": [count, short, text],
    "splitn": [short, count, text],
    "replace": [short, short, text],
    "plural": [short, short, count],
    "join": [short, any_value],
    "quote squote cat list tuple dict coalesce all any default": [several(any_value, 4)],
    "toString toStrings sortAlpha empty kindOf typeOf deepCopy mustDeepCopy": [any_value],
    "kindIs typeIs typeIsLike": [one_of(*map(literal, TYPE_NAMES)), one_of(any_value, ".Capabilities")],
    "deepEqual": [any_value, any_value],
    "ternary": [any_value, any_value, one_of("true", "false")],
    with_must("first last rest initial reverse compact uniq"): [a_list],
    with_must("append push prepend"): [a_list, any_value],
    with_must("without"): [a_list, several(any_value)],
    with_must("has"): [any_value, a_list],
    with_must("chunk"): [count, a_list],
    # `reverse` makes a copy, because Go lets a slice reach past a list's length into its spare capacity.
    with_must("slice"): [lambda random: f"(reverse {a_list(random)})", several(one_of(count, "0", "1", "1.5"))],
    "concat": [several(a_list)],
    "get hasKey unset": [a_map, key],
    "set": [a_map, key, any_value],
    "pick omit": [a_map, several(key)],
    "pluck": [key, several(a_map)],
    "dig": [several(key), scalar, nested_map],
    "keys": [several(a_map)],
    "values": [a_map],
    with_must("merge mergeOverwrite"): [one_of(nested_map, a_map), several(nested_map)],
    "int int64 float64 toDecimal add1 add1f floor ceil": [number],
    "atoi": [numeral],
    "sub div mod": [number, number],
    "add mul max biggest min addf subf mulf divf maxf minf": [number, several(number)],
    "round": [number, one_of(count, count, "23", "309", "-310", "-400"), several(one_of("0.0", "0.3", "-0.5"), 1)],
    "until": [count],
    "untilStep": [count, count, count],
    "seq": [several(count, 4)],
    "base dir ext clean isAbs osBase osDir osExt osClean osIsAbs": [text_of(PATH_PARTS, 7)],
    "urlParse": [text_of(URL_PARTS, 6)],
    "urlJoin": [url_parts],
    with_must("regexMatch regexFind"): [pattern, subject],
    with_must("regexFindAll regexSplit"): [pattern, subject, one_of("-1", "-1", "-1", "0", "1", "2", "3")],
    with_must("regexReplaceAll regexReplaceAllLiteral"): [pattern, subject, text_of(TEMPLATE_PARTS, 4)],
}
FUNCTIONS = {name: makers for names, makers in SIGNATURES.items() for name in names.split()}
# Helm returns the results of these functions in a random order.
UNORDERED = {"keys", "values"}


def call(random: Random, name: str) -> str:
    """Returns a template that shows the result of one call in Go's syntax, which gives every type and byte."""
    def argument(maker: Maker) -> str:
        # A count is never replaced by an arbitrary value, which could make Helm use up all memory.
        return (any_value if random.random() < 0.02 and maker is not count else maker)(random)

    result = " ".join([name, *map(argument, FUNCTIONS[name])])
    if name in UNORDERED:
        result = f"compact ({result}) | sortAlpha"
    return "{{ $r := " + result + ' }}{{ typeOf $r }} {{ printf "%#v" $r }}'


def generate(random: Random) -> str:
    return call(random, random.choice(list(FUNCTIONS)))

"""Generates templates that try the language itself: syntax, control flow, variables, literals, nils and builtins."""
from collections.abc import Callable, Sequence
from random import Random

VALUES = """
text: héllo
empty: ""
number: 3
million: 1000000
fraction: -1.5
zero: 0
truth: true
untruth: false
list: [1, two, null, [3], {four: 4}]
none: []
map: {b: 1, a: {deep: x}, c: [null], é: ü}
blank: {}
"""

NUMBERS = ["0", "1", "2", "-1", "+3", "-0", "65", "255", "1000000", "0x1F", "-0x1e", "0o17", "017", "0b101", "1_000", "1.0",
           "2.", ".5", "-0.0", "0.125", "2.5", "123456.789", "1e3", "1E-5", "1e21", "5e-324", "0x1.8p1", "0x1F600",
           "9223372036854775807", "-9223372036854775808", "'a'", "'é'", r"'\n'", r"'\''", r"'\377'", r"'\u2028'", "2i", "0i",
           "1.5-2i"]
STRINGS = ['""', '"a"', '"b"', '"héllo"', '"日本語"', r'"a\tb\n"', r'"\xff\xfe"', r'"\101\u00e9\U0001F600"', r'"\"\\"',
           r'"\x00\x7f\u00a0"', '"}}"', '"<no value>"', '"<a href=\'x\'>&+ ="', "`raw\\n`", "`two\r\nlines`", '"`"']
BAD_LITERALS = ["08", "1__0", "0x", "1e", "1e999", "9223372036854775808", "18446744073709551616", "1+2", "1a", "-", "''",
                "'ab'", r'"\d"', r'"\'"', r'"\400"', r'"\ud800"', '"a\nb"', "0x1.8", "0b2", "1.2.3", "nil"]
FIELDS = ["text", "empty", "number", "million", "fraction", "zero", "truth", "untruth", "list", "none", "map", "blank", "gone",
          "map.a", "map.a.deep", "map.gone", "map.é", "map.c"]
COMPUTED = ["(int64 2)", "(index `a` 0)", "(list)", "(rest list)", "(dict)", "(list 1 nil `a`)", "(until 2)", "dict",
            "(splitList `,` `a,b`)", "(split `,` `a,b`)", "(float64 `inf`)", "(float64 `nan`)", "($.Values.gone)",
            "($.Values.gone).child", "(index $.Values.list 2)", "$.Release.Name", "$.Release", "$.Chart.Annotations",
            "$.Chart.Keywords", "$.Capabilities.KubeVersion.Version", "$.Capabilities.KubeVersion.Minor", "(semver `1.2.3`).Major",
            "($.Capabilities.APIVersions.Has `v1`)", "($.Files.GetBytes `gone`)", "($.Values.Table `map`)",
            "($.Values.PathValue `map.b`)", "$.Values.AsMap.text", "(toDate `2006-01-02` `2024-03-05`).Month"]
TEXTS = ["a", " b ", "\n", " \t\r\n", "é", "{", "}}", "-", "\u00a0", "<no value>", "\x0c"]
DAMAGE = [*" \n.$|(),:=-\"`'{}/*é@", "{{", "}}", " -", "- ", "/* */", ":=", "else ", "end", "if ", "nil", "1", ".a"]
VERBS = "vvvvsssddqqxXffgGeEbocUtTOFw%!é"


def generate(random: Random) -> str:
    writer = Writer(random)
    make = random.choice([writer.formatted, writer.formatted, writer.printed, writer.block, writer.block, writer.damaged])
    return make()


class Writer:
    """Writes one template, and keeps track of what is in scope so that most templates parse."""

    def __init__(self, random: Random) -> None:
        self.random = random
        self.variables = ["$"]
        self.in_range = False

    def pick(self, *choices: str | Sequence[str] | Callable[[], str]) -> str:
        choice = self.random.choice(choices)
        if callable(choice):
            return choice()
        return choice if isinstance(choice, str) else self.random.choice(choice)

    def rarely(self, one_in: int = 25) -> bool:
        return self.random.randrange(one_in) == 0

    def action(self, text: str) -> str:
        return self.pick("{{ ", "{{ ", "{{", "{{- ", "{{-\n") + text + self.pick(" }}", " }}", "}}", " -}}", "\t -}}")

    def printed(self) -> str:
        return self.action(self.pipeline(2))

    def formatted(self) -> str:
        directives = [self.directive() for _ in range(self.random.randint(1, 4))]
        count = len(directives) + self.random.choice([0] * 8 + [-1, 1])
        return self.action(f"printf `{'|'.join(directives)}` " + " ".join(self.simple() for _ in range(count)))

    def directive(self) -> str:
        index = self.pick("[1]", "[2]", "[0]", "[9]", "[", "[x]", "[]") if self.rarely(12) else ""
        flags = "".join(self.random.choices("#0+- ", k=self.random.choice([0, 0, 1, 1, 2, 3])))
        width = self.pick("", "", "", "1", "6", "12", "*" if self.rarely(4) else "")
        precision = self.pick("", "", "", "", ".", ".0", ".2", ".14", ".*" if self.rarely(4) else "")
        return "%" + flags + self.pick(index + width + precision, width + precision + index) + self.random.choice(VERBS)

    def damaged(self) -> str:
        text = self.block(1)
        position = self.random.randint(0, len(text))
        return text[:position] + self.pick("", DAMAGE, DAMAGE) + text[position + self.random.choice([0, 0, 1]):]

    def block(self, depth: int = 2) -> str:
        return "".join(self.statement(depth) for _ in range(self.random.randint(1, 3)))

    def statement(self, depth: int) -> str:
        if depth and self.rarely(2):
            return self.pick(lambda: self.control(depth - 1), lambda: self.control(depth - 1), lambda: self.tpl(depth - 1))
        if self.in_range and self.rarely(6):
            return self.action(self.pick("break", "continue"))
        comment = self.pick("{{/* a */}}", "{{- /* }} \n */ -}}")
        return self.pick(TEXTS, TEXTS, comment, lambda: self.action(self.pipeline(1)), lambda: self.action(self.simple()),
                         lambda: self.action(self.binding(1)))

    def control(self, depth: int) -> str:
        keyword, outer, was_in_range = self.pick("if", "with", "range"), len(self.variables), self.in_range
        if keyword == "range":
            subject = self.pick("$.Values.list", "$.Values.map", "$.Values.none", "$.Values.gone", "3", self.simple)
            names = self.pick("", "$a := ", "$a, $b := ", "$b,$b := ", "$a = " if "$a" in self.variables else "")
            self.variables += [name for name in ("$a", "$b") if name in names]
            text = self.action(f"range {names}{subject}")
        else:
            text = self.action(f"{keyword} {self.binding(1) if self.rarely(4) else self.pipeline(1)}")
        self.in_range |= keyword == "range"
        text += self.block(depth)
        self.in_range = was_in_range
        if (keyword != "range" and self.rarely(4)) or self.rarely(40):
            text += self.action(f"else {keyword} {self.pipeline(0)}") + self.block(depth)
        if self.rarely(2):
            text += self.action("else") + self.block(depth)
        del self.variables[outer:]
        return text + self.action("end")

    def tpl(self, depth: int) -> str:
        """Puts definitions in a `tpl` string, where they cannot clash with those of other templates in the batch."""
        body = Writer(self.random).block(depth)
        argument = self.pick("$", "$", "$", "nil", "$.Values.gone", self.simple)
        text = self.pick(body, f'{{{{ define "d" }}}}{body}{{{{ end }}}}{{{{ template "d" {argument} }}}}',
                         f'{{{{ include "d" {argument} | len }}}}{{{{ define "d" }}}}{body}{{{{ end }}}}',
                         f'{{{{ block "d" {argument} }}}}{body}{{{{ end }}}}{{{{ define "d" }}}} {{{{ end }}}}')
        escaped = "".join(f"\\x{byte:02x}" if byte in b'"\\\n\r' else chr(byte) for byte in text.encode())
        return self.action(f'tpl "{escaped.encode("latin-1").decode()}" $')

    def binding(self, depth: int) -> str:
        name, value = self.pick("$" if self.rarely() else ["$a", "$b", "$é"]), self.pipeline(depth)
        operator = self.pick(" := ", ":=", " = " if name in self.variables or self.rarely() else " := ")
        self.variables.append(name)
        return name + operator + value

    def pipeline(self, depth: int) -> str:
        stages = ["print", "not", "and 1", "or 0", "printf `%T`", "kindOf", "default 1", "toJson", "html", "js", "urlquery",
                  "println 1", "eq nil"]
        risky = ["len", "upper", "eq 1", "repeat 2", "keys | len", "", ".", "$.Values.text", "(print)", "(nil | print)"]
        text = self.command(depth)
        for _ in range(self.random.choice([0, 0, 0, 1, 1, 2])):
            text += self.pick(" | ", "|") + self.pick(risky if self.rarely(8) else stages)
        return text

    def command(self, depth: int) -> str:
        def call(names: str, least: int, most: int) -> Callable[[], str]:
            operands = (self.operand(depth) for _ in range(self.random.randint(least, most)))
            return lambda: " ".join([self.pick(names.split()), *operands])

        def comparison() -> str:
            alike = self.random.choice([STRINGS, NUMBERS[:15], NUMBERS[15:26], [*COMPUTED[:2], "2", "97", "-1"]])
            return f"{self.pick('eq ne lt le gt ge'.split())} {self.pick(alike)} {self.pick(alike)}"

        def index() -> str:
            return self.pick("index $.Values.list ", "index `héllo` ", "index $.Values.list 3 ") + self.pick("0", "0", "2", "5")

        if self.rarely(12):
            return self.pick(call("eq ne lt ge", 1, 3), call("index", 1, 3), call("len not", 1, 1), call("call", 1, 1),
                             call("hasKey repeat trunc round", 2, 2), lambda: f"{self.simple()} {self.simple()}")
        return self.pick(lambda: self.operand(depth), lambda: self.operand(depth), call("and or", 1, 3), comparison, index,
                         call("print println list html js urlquery", 0, 3), call("not typeOf", 1, 1))

    def operand(self, depth: int) -> str:
        if depth and self.rarely(3):
            inner = self.binding(depth - 1) if self.rarely(10) else self.pipeline(depth - 1)
            return f"({inner})" + (self.pick(".a", ".a.deep", ".gone.child") if self.rarely(8) else "")
        return self.simple()

    def simple(self) -> str:
        if self.rarely(60):
            return self.pick(BAD_LITERALS)
        declared = self.variables[1:] or ["true"]
        field = "$.Values." + self.pick(FIELDS) + (".child" if self.rarely() else "")
        inside = [".", ".", ".four"] if self.in_range else ["false"]
        return self.pick(NUMBERS, NUMBERS, STRINGS, field, field, COMPUTED, declared, inside)

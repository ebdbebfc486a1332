"""Generates templates that write and read times in random layouts and zones, and calculate with them."""
import json
from random import Random

ELEMENTS = """2006 06 _2006 January Jan 01 1 Monday Mon 02 2 _2 002 __2 15 03 3 04 4 05 5 PM pm MST Z07 Z0700 Z07:00
Z070000 Z07:00:00 -07 -0700 -07:00 -070000 -07:00:00 .0 .000 ,000000 .9 ,999 .999999999999""".split()
SEPARATORS = ["", " ", " ", "  ", "-", ":", "/", "T", "e", "_", "0", ".", ","]
ZONES = """UTC Local Europe/Berlin Europe/Dublin America/St_Johns America/Sao_Paulo Asia/Kathmandu Asia/Makassar
Australia/Lord_Howe Pacific/Guam Etc/GMT-3 Nowhere""".split()
STRAYS = ["", " ", "0", "1", "3", "9", "60", "+", "-", ".5", "Z", "T", "UTC", "GMT+3", "a"]
UNITS = ["ns", "us", "µs", "ms", "s", "s", "m", "m", "h", "h", "h", "d", ""]


def generate(random: Random) -> str:
    probes = random.choices([write_and_read, calculate], [3, 1], k=10)
    return "\n".join(probe(random) for probe in probes)


def write_and_read(random: Random) -> str:
    pieces = (random.choice(ELEMENTS) + random.choice(SEPARATORS) for _ in range(random.randint(1, 5)))
    layout = json.dumps("".join(pieces))
    moment = f'(toDate "2006" "1970").AddDate 0 0 {random.randint(0, 40_000)} | dateModify "{duration(random)}"'
    written = f'{{{{ $text := dateInZone {layout} ({moment}) "{random.choice(ZONES)}" }}}}{{{{ $text }}}}'
    cut = random.randint(0, 12)
    damaged = f'(print (trunc {cut} $text) "{random.choice(STRAYS)}" (trimPrefix (trunc {cut + 1} $text) $text))'
    return f"{written}|{{{{ toDate {layout} $text }}}}|{{{{ toDate {layout} {damaged} }}}}"


def calculate(random: Random) -> str:
    offset = random.choice(["Z", "+05:45", "-11:00"])
    start = f"{random.randint(0, 9999):04}-{random.randint(1, 12):02}-{random.randint(26, 31)} 23:59:30.5{offset}"
    steps = " ".join(str(random.randint(-limit, limit)) for limit in (3000, 30, 400))
    unit = random.choice([-1, 0, 7, 10**9, 60 * 10**9, 7 * 3600 * 10**9])
    return (
        f'{{{{ $time := toDate "2006-01-02 15:04:05Z07:00" "{start}" }}}}'
        f'{{{{ $span := (dateModify "{duration(random)}" $time).Sub $time }}}}'
        f"{{{{ list ($time.AddDate {steps}) ($time.Round {unit}) ($time.Truncate {unit}) $time.Weekday $time.UnixMilli"
        f" $span $span.Hours ($span.Round {unit}) ($span.Truncate {unit}) (durationRound $span.String) }}}}"
    )


def duration(random: Random) -> str:
    def number() -> str:
        whole = str(random.randrange(10 ** random.randint(0, 7)))
        return whole + random.choice(["", "", ".", f".{random.randrange(10 ** random.randint(1, 22))}"])

    return random.choice(["", "-", "+"]) + "".join(number() + random.choice(UNITS) for _ in range(random.randint(1, 3)))

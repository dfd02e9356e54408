"""A table with a column of every kind, and seeded random expressions over it."""

import datetime
import math
import random
import re
from collections.abc import Callable
from decimal import Decimal

import pyarrow as pa

ROWS = 24
WORDS = [
    "",
    "a",
    "abc",
    "Cat",
    "cat",
    "a_b",
    "a%b",
    "it's",
    " pad ",
    "é",
    "Straße",
    "ΟΔΟΣ",
    "日本語",
]
WORDS += ["a,b,,c", "aXbXc", "two words", "line\nbreak", "a\\b"]
NUMERALS = ["0", "1", "-7", "10", "+3", "42", "100"]


def _moment(rng: random.Random) -> datetime.datetime:
    """Never in the small hours, which a zone's clocks may skip."""
    day = datetime.datetime(1965, 1, 1) + datetime.timedelta(days=rng.randrange(30_000))
    fraction = rng.choice([0, 0, 500_000, 123_000, 123_456])
    return day + datetime.timedelta(seconds=rng.randrange(36_000, 86_400), microseconds=fraction)


def sample_table(seed: int = 1) -> pa.Table:
    """Each column starts with its chosen values and a null. The rest is random."""
    rng = random.Random(seed)
    day = datetime.date(2026, 1, 2)
    noon = datetime.datetime(2024, 1, 1, 12)
    midnight = datetime.datetime(2026, 1, 2)

    def column(kind: pa.DataType, chosen: list, make: Callable[[], object]) -> pa.Array:
        values = [*chosen, None]
        return pa.array(values + [make() for _ in range(ROWS - len(values))], kind)

    def integers(low: int, high: int) -> Callable[[], int]:
        return lambda: rng.randint(low, high)

    def lists(make: Callable[[], object]) -> Callable[[], list]:
        return lambda: [make() for _ in range(rng.randrange(5))]

    def word() -> str:
        return rng.choice(WORDS)

    def real() -> float:
        return round(rng.uniform(-50, 50), rng.randrange(5))

    def moment() -> datetime.datetime:
        return _moment(rng)

    def decimal() -> Decimal:
        return Decimal(rng.randint(-99_999, 99_999)).scaleb(-3)

    fields = pa.struct([("w", pa.int32()), ("Hh", pa.string()), ("r", pa.float32())])
    zoned = pa.timestamp("ms", "America/New_York")
    return pa.table(
        {
            "id": pa.array(range(ROWS)),
            "i8": column(pa.int8(), [1, 127, -127], integers(-9, 9)),
            "i16": column(pa.int16(), [2, -32767], integers(-300, 300)),
            "i32": column(pa.int32(), [3, 2**31 - 1, 0], integers(-20, 20)),
            "i": column(pa.int64(), [4, 0, -1], integers(-1000, 1000)),
            "big": column(pa.int64(), [2**63 - 1, -(2**63), 2**53 + 1], integers(-(2**62), 2**62)),
            "u8": column(pa.uint8(), [1, 255], integers(0, 20)),
            "u32": column(pa.uint32(), [1, 2**32 - 1], integers(0, 100)),
            "u": column(pa.uint64(), [5, 2**63 + 1, 2**64 - 1], integers(0, 100)),
            "g": column(pa.float32(), [0.1, 0.15, 2.5], real),
            "f": column(pa.float64(), [0.1, 1.5, -2.5, 1234.5], real),
            "odd": column(pa.float64(), [math.nan, math.inf, -math.inf, -0.0, 0.0, 5e-324], real),
            "d": column(pa.decimal128(8, 3), [Decimal("0.150"), Decimal("-12.345")], decimal),
            "b": column(pa.bool_(), [True, False], lambda: rng.random() < 0.5),
            "s": column(pa.string(), WORDS, word),
            "ls": column(pa.large_string(), [], word),
            "n": column(pa.string(), NUMERALS, lambda: rng.choice(NUMERALS)),
            "kind": column(pa.string(), ["cat"], word).dictionary_encode(),
            "bin": column(pa.binary(), [b"\xca\xfe", b"", b"\0"], lambda: word().encode()),
            "dt": column(pa.date32(), [day, datetime.date(2024, 1, 31)], lambda: moment().date()),
            "ts": column(pa.timestamp("us"), [noon, midnight], moment),
            "tz": column(zoned, [noon], lambda: moment().replace(microsecond=0)),
            "tm": column(pa.time64("us"), [datetime.time()], lambda: moment().time()),
            "du": column(pa.duration("ms"), [1000, -5], integers(-(10**9), 10**9)),
            "tags": column(pa.list_(pa.string()), [["a", "b"], [], ["b"]], lists(word)),
            "li": column(pa.list_(pa.int32()), [[1, 2, 3], []], lists(integers(-3, 3))),
            "holes": column(pa.list_(pa.int64()), [[1, None, 3], [None]], lists(integers(0, 3))),
            "v": column(pa.list_(pa.float32(), 2), [[1, 2]], lambda: [real(), real()]),
            "m": column(
                fields,
                [{"w": 1, "Hh": "x", "r": 0.1}, {}],
                lambda: {"w": rng.randrange(5), "Hh": word(), "r": real()},
            ),
            "Cap": column(pa.int64(), [1], integers(0, 5)),
            "My Col": column(pa.int64(), [1], integers(0, 5)),
            "offset": column(pa.int64(), [1], integers(0, 5)),
            "end": column(pa.int64(), [2], integers(0, 5)),
            "Long" * 20: column(pa.int64(), [1], integers(0, 5)),
            "Long" * 20 + "er": column(pa.int64(), [2], integers(0, 5)),
        }
    )


def plain_type(kind: pa.DataType) -> pa.DataType:
    """Without what only says how values are stored: views, dictionaries and large offsets."""
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if pa.types.is_string_view(kind) or pa.types.is_large_string(kind):
        return pa.string()
    if pa.types.is_list(kind):
        return pa.list_(plain_type(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, plain_type(field.type)) for field in kind])
    return kind


def contents(column: pa.ChunkedArray) -> tuple[str, str]:
    """The type and the values, as text in which NaN equals NaN and -0 differs from 0."""
    kind = plain_type(column.type)
    if pa.types.is_temporal(kind) and not pa.types.is_interval(kind):
        column = column.cast(pa.int32() if kind.bit_width == 32 else pa.int64())
    return str(kind), repr(column.to_pylist())


def forms(text: str) -> list[str]:
    """Splits at line ends and at ` ; `."""
    return [
        form.strip() for line in text.splitlines() for form in line.split(" ; ") if form.strip()
    ]


class Grammar:
    """Random text from rules. `{name}` in a rule stands for a choice among the rules of that name.

    The choices of `leaves` end the recursion.
    """

    def __init__(self, leaves: dict[str, str], rules: dict[str, str]) -> None:
        self._leaves = {name: forms(text) for name, text in leaves.items()}
        self._rules = {name: forms(text) for name, text in rules.items()}

    def make(self, rng: random.Random, name: str, depth: int) -> str:
        branch = name in self._rules and (name not in self._leaves or depth > 0)
        rule = rng.choice((self._rules if branch else self._leaves)[name])
        return re.sub(
            r"\{([a-z]+)\}", lambda part: self.make(rng, part[1], rng.randrange(depth or 1)), rule
        )


# Where -0 equals 0, and where it does not. The dialects do not always agree.
ZEROS = """
    nullif(odd, 0) ; nullif(odd, -odd) ; greatest(odd, -odd) ; least(odd, -odd) ; odd IN (0, 5, 6)
    odd IN (0, 5, 6, 7) ; odd NOT IN (-0.0, 5, 6, 7) ; -odd IN (0) ; -odd IN (0, 5) ; 0 IN (odd, 5)
    odd IN (-odd, 5) ; odd IN (-odd, 5, 6, 7) ; odd IN (0, f, 6, 7) ; make_array(odd) = [0.0]
    make_array(odd, 2) < make_array(-odd, 1) ; struct(odd) = struct(-odd) ; array_has([0.0], odd)
    array_has([0.0, 5.0], odd) ; array_has([0.0, 5.0, 6.0, 7.0], odd)
    array_has(make_array(-odd, 5), odd) ; array_has(array_sort(make_array(odd)), 0.0)
    array_position(make_array(odd), 0.0) ; array_has_any(make_array(odd), [0.0])
    array_sort(make_array(odd, -odd)) ; array_distinct(make_array(odd, -odd))
    array_min(make_array(odd, -odd))
"""
# Casts that are dropped beside a constant, and some that are not.
COMPARED_CASTS = """
    TRY_CAST(u AS smallint) <= 1 ; TRY_CAST(u32 AS smallint) > 1 ; 1 < TRY_CAST(big AS int)
    TRY_CAST(u AS smallint) > -1 ; TRY_CAST(big AS tinyint) < 300 ; TRY_CAST(big AS int) > 1.5
    TRY_CAST(big AS int) > id ; TRY_CAST(big AS int) NOT IN (1, 2, 3, 4) ; CAST(d AS int) > 0
    TRY_CAST(u32 AS smallint) NOT IN (1, -2, 3, 4) ; TRY_CAST(big AS int) NOT BETWEEN 2 AND 9
    TRY_CAST(big - 1 AS int) NOT BETWEEN 2 AND 9 ; TRY_CAST(big AS decimal(5,1)) > 1
    TRY_CAST(big AS int) IS NULL ; TRY_CAST(odd AS int) > 1 ; CAST(d AS int) IN (0, -12)
    CAST(d AS decimal(8,1)) = decimal(8,1) '0.2' ; TRY_CAST(big AS bigint unsigned) < 1
"""

# Both dialects take all of these.
LEAVES = {
    "int": "i8 ; i16 ; i32 ; i ; u8 ; u32 ; m.w ; li[1] ; {small} ; {small} ; 300 ; 3000000000",
    "small": "1 ; 2 ; 3 ; 7 ; (-1) ; (-3)",
    "count": "0 ; 1 ; 2 ; 5",
    "float": "f ; g ; m.r ; v[2] ; 0.1 ; 2.5 ; (-1.25) ; 1e3",
    "decimal": "d ; decimal(8,3) '0.150' ; decimal(5,1) '-2.5'",
    "number": "{int} ; {float} ; {decimal} ; u ; big",
    "text": "s ; ls ; kind ; n ; m['Hh'] ; tags[1] ; 'a' ; 'cat' ; 'é' ; '' ; 'it''s' ; 'b,'",
    "pattern": r"'a%' ; '%b' ; '%a%' ; '_' ; 'c_t' ; 'a\_b' ; 'a\%%' ; '%' ; '%_b%' ; 'stra_e'"
    r" ; '%É%' ; 'cat' ; '%a%b%' ; 'a\\b' ; '%ς'",
    "regex": r"'^a' ; 'b$' ; '[a-c]+' ; '\w\s\w' ; '(a)(.)' ; '^$' ; '[[:upper:]]' ; 'X|,' ; '\d*'",
    "date": "dt ; date '2026-01-02' ; date '1999-12-31'",
    "stamp": "ts ; tz ; timestamp '2024-01-01 12:00:00' ; timestamp(3) '2001-02-03 14:05:06.789'",
    "ints": "li ; [1, 2] ; [3] ; [-1, 0, 2]",
    "texts": "tags ; ['a', 'b'] ; ['cat']",
    "bool": "b ; true ; false ; (i32 > 0) ; (s < 'b')",
    "compare": "= ; <> ; < ; <= ; > ; >=",
    "not": "NOT ; /* plain */",
    "field": "year ; quarter ; month ; week ; day ; hour ; minute ; second ; millisecond",
}
RULES = {
    "int": """
        ({int} + {int}) ; ({int} - {int}) ; ({int} * {int}) ; ({int} / {small}) ; ({int} % {small})
        length({text}) ; strpos({text}, {text}) ; ascii({text}) ; coalesce({int}, {int})
        greatest({int}, {int}) ; least({int}, {int}, {int}) ; nullif({int}, {int})
        CAST({float} AS bigint) ; CAST({bool} AS int) ; TRY_CAST({number} AS smallint)
        TRY_CAST({text} AS int) ; date_part('{field}', {stamp}) ; date_part('dow', {date})
        date_part('doy', {stamp}) ; array_element({ints}, {small}) ; array_max({ints})
        round(i, {small}) ; gcd({int}, {small})
    """,
    "float": """
        ({float} + {number}) ; ({int} - {float}) ; ({float} * {float}) ; ({float} / 4.0)
        ({float} % 3) ; abs({float}) ; ceil({float}) ; floor({float}) ; round({float}, {small})
        trunc({float}, {count}) ; sqrt(abs({float})) ; ln(abs({float}) + 1) ; sin({float})
        signum({float}) ; power(abs({float}) + 1, {small}) ; CAST({number} AS double)
        CAST({number} AS float) ; coalesce({float}, {int}) ; date_part('epoch', {stamp})
    """,
    "decimal": """
        ({decimal} + {decimal}) ; ({decimal} - {int}) ; (d * {decimal}) ; ({decimal} / 7)
        ({decimal} % decimal(5,1) '2.5') ; abs({decimal}) ; round({decimal}, {small})
        floor({decimal}) ; ceil({decimal}) ; TRY_CAST({number} AS decimal(9,2))
        coalesce({decimal}, {int})
    """,
    "number": "{int} ; {float} ; {decimal}",
    "text": """
        lower({text}) ; upper({text}) ; ({text} || {text}) ; concat({text}, {number}, {text})
        concat_ws('-', {text}, {text}) ; substr({text}, {small}) ; substr({text}, {small}, {count})
        left({text}, {small}) ; right({text}, {small}) ; btrim({text}, ' ac') ; ltrim({text})
        lpad({text}, {count}, 'xé') ; rpad({text}, {count}) ; repeat({text}, {count})
        reverse({text}) ; replace({text}, 'a', {text}) ; translate({text}, 'aéb', 'ßx')
        split_part({text}, ',', {small}) ; initcap({text}) ; coalesce({text}, {text})
        regexp_replace({text}, {regex}, '<$0>', 'g') ; regexp_replace({text}, {regex}, '\\1_')
        CAST({number} AS string) ; CAST({stamp} AS string) ; CAST({date} AS string)
        CAST({bool} AS string) ; array_to_string({ints}, '+') ; md5({text})
        to_char({stamp}, '%Y/%m/%d %I%p %a %b %j')
    """,
    "date": "CAST({stamp} AS date) ; coalesce({date}, {date}) ; greatest({date}, {date})",
    "stamp": "date_trunc('{field}', {stamp}) ; CAST({date} AS timestamp)",
    "ints": """
        array_slice({ints}, {small}, {small}) ; array_append({ints}, {int}) ; array_sort({ints})
        array_concat({ints}, {ints}) ; array_distinct({ints}) ; array_reverse({ints})
    """,
    "texts": "string_to_array({text}, ',') ; array_sort({texts}, 'DESC')",
    "bool": """
        ({number} {compare} {number}) ; ({int} {compare} {int}) ; ({float} {compare} {float})
        ({text} {compare} {text}) ; ({stamp} {compare} {stamp}) ; ({date} {compare} {stamp})
        ({date} {compare} {date}) ; ({bool} AND {bool}) ; ({bool} OR {bool}) ; (NOT {bool})
        ({number} IS {not} NULL) ; ({text} IS {not} NULL) ; ({bool} IS {not} TRUE)
        ({bool} IS {not} FALSE) ; ({int} IS {not} DISTINCT FROM {int})
        ({number} {not} BETWEEN {number} AND {number}) ; ({int} {not} IN (1, 2, 3, {small}, u8))
        ({text} {not} IN ('a', 'cat', ls)) ; ({int} {not} IN (1, 2, 3, {small}))
        ({number} {not} IN (0.1, 2.5, 3, 1))
        ({text} {not} LIKE {pattern}) ; ({text} {not} ILIKE {pattern})
        regexp_like({text}, {regex}) ; starts_with({text}, {text}) ; ends_with({text}, {text})
        contains({text}, {text}) ; array_has(li, {int}) ; array_has_any({ints}, {ints})
        array_has_all(tags, ['a']) ; array_has_any({texts}, {texts})
        (array_length({ints}) > {count})
    """,
}

"""Seeded random schemas, data and encoding options, within what each file version can store."""

import decimal
import json
import random

import lance
import numpy as np
import pyarrow as pa
from lance.file import LanceFileWriter
from lance.fragment import DataFile, FragmentMetadata

INTEGERS = [pa.int8(), pa.int16(), pa.int32(), pa.int64()]
INTEGERS += [pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()]
FLOATS = [pa.float16(), pa.float32(), pa.float64()]
OTHER_FIXED = [
    pa.date32(),
    pa.date64(),
    pa.time32("s"),
    pa.time64("ns"),
    pa.timestamp("us"),
    pa.timestamp("ms", "+05:30"),
    pa.duration("ns"),
    pa.decimal128(20, 3),
    pa.decimal256(50, -2),
    pa.binary(3),
    pa.binary(16),
    pa.binary(300),
]
BYTES = [pa.string(), pa.large_string(), pa.binary(), pa.large_binary()]
WORDS = ["clip", "frame", "naïve", "動画", "https://example.com/videos/", "", " ", "\x00", "🎞"]

OPTIONS = {
    "compression": ["none", "zstd", "lz4", "fsst"],
    "bss": ["on", "off", "auto"],
    "rle-threshold": ["0.0", "1.0"],
    "structural-encoding": ["miniblock", "fullzip"],
    "dict-divisor": ["1", "1000"],
    "dict-values-compression": ["none", "zstd", "lz4"],
    "minichunk-size": ["512", "65536"],
}


class Generator:
    def __init__(self, seed: int, version: str):
        self.random = random.Random(f"{seed} {version}")
        self.numbers = np.random.default_rng(self.random.getrandbits(64))
        self.version = version

    def field(self, name: str, depth: int = 0) -> pa.Field:
        choice = self.random.random()
        if depth < 3 and choice < 0.3:
            return pa.field(name, self._nested_type(depth))
        if choice > 0.94:
            return self._packed_struct(name)
        options = {
            f"lance-encoding:{key}": self.random.choice(values)
            for key, values in OPTIONS.items()
            if self.random.random() < 0.2
        }
        return pa.field(name, self._leaf_type(), metadata=options or None)

    def _fixed_type(self) -> pa.DataType:
        return self.random.choice(self.random.choice([INTEGERS, FLOATS, OTHER_FIXED]))

    def _leaf_type(self) -> pa.DataType:
        pick = self.random.choice
        makers = [
            *[self._fixed_type] * 5,
            *[lambda: pick(BYTES)] * 4,
            pa.bool_,
            lambda: pick([pa.null(), pa.json_(), pa.uuid()]),
            lambda: pa.dictionary(pick(INTEGERS), pick([*BYTES, pa.int64()])),
            lambda: pa.list_(pick([self._fixed_type(), pa.bool_()]), pick([1, 3, 8, 20])),
            lambda: pa.list_(pick([pa.float32(), pa.list_(pa.int16(), 3)]), pick([2, 64])),
        ]
        return pick(makers)()

    def _nested_type(self, depth: int) -> pa.DataType:
        def members():
            return pa.struct(
                self.field(f"m{i}", depth + 1) for i in range(self.random.randint(1, 3))
            )

        makers = [
            members,
            members,
            lambda: pa.list_(self.field("item", depth + 1)),
            lambda: pa.large_list(self.field("item", depth + 1)),
        ]
        if self.version == "2.2":
            makers.append(lambda: pa.map_(pa.string(), self.field("value", depth + 1)))
            makers.append(lambda: pa.list_(members(), self.random.randint(1, 3)))
        return self.random.choice(makers)()

    def _packed_struct(self, name: str) -> pa.Field:
        types = [self._fixed_type(), self.random.choice([pa.list_(pa.int8(), 3), pa.int32()])]
        if self.version == "2.2" and self.random.random() < 0.6:
            types.insert(1, self.random.choice(BYTES))
        members = [pa.field(f"p{i}", member) for i, member in enumerate(types)]
        return pa.field(name, pa.struct(members), metadata={"lance-encoding:packed": "true"})

    def _nulls(self, count: int, allowed: bool) -> np.ndarray:
        share = self.random.choice([0, 0, 0, 0.02, 0.02, 0.5, 0.5, 1]) if allowed else 0
        return self.numbers.random(count) < share

    def _picks(self, count: int, most: int) -> np.ndarray:
        """Which of a few or of many values each row has. The pattern decides the encoding."""
        distinct = min(most, self.random.choice([1, 2, 40, 700, max(count, 1), max(count, 1)]))
        picks = self.numbers.integers(0, distinct, count)
        return np.sort(picks) if self.random.random() < 0.3 else picks

    def _pool(self, kind: pa.DataType, count: int) -> pa.Array:
        """`count` values without nulls."""
        if kind in BYTES:
            longest = self.random.choice([2, 2, 8, 8, 200 if count < 2000 else 8])
            texts = [
                "".join(self.random.choices(WORDS, k=self.random.randint(0, longest))) + str(i)[1:]
                for i in range(count)
            ]
            if count < 50 and self.random.random() < 0.1:
                texts[0] += "long " * 8000
            return pa.array(texts, pa.string()).cast(kind)
        if kind == pa.json_():
            return pa.array([json.dumps(self._json()) for _ in range(count)], kind)
        if kind == pa.uuid():
            return pa.ExtensionArray.from_storage(kind, self._pool(pa.binary(16), count))
        if kind == pa.bool_():
            return pa.array(self.numbers.random(count) < 0.5)
        if kind in FLOATS:
            return pa.array(self.numbers.normal(size=count).astype(f"f{kind.byte_width}"))
        if pa.types.is_decimal(kind):
            digits = self.numbers.integers(-(10**15), 10**15, count)
            return pa.array([decimal.Decimal(int(n)).scaleb(-kind.scale) for n in digits], kind)
        width = kind.byte_width
        if pa.types.is_fixed_size_binary(kind):
            data = self.numbers.bytes(count * width)
        elif pa.types.is_temporal(kind):
            days = 86_400_000 if kind == pa.date64() else 1
            data = (self.numbers.integers(0, 80_000, count) * days).astype(f"i{width}")
        else:
            limit = 1 << self.random.randint(1, 8 * width)
            data = self.numbers.integers(0, limit, count, dtype=np.uint64).astype(f"u{width}")
        return pa.Array.from_buffers(kind, count, [None, pa.py_buffer(data)])

    def _json(self, depth: int = 0):
        pick = self.random
        if depth < 2 and pick.random() < 0.4:
            items = [self._json(depth + 1) for _ in range(pick.randint(0, 3))]
            return items if pick.random() < 0.5 else dict(zip(WORDS, items, strict=False))
        whole = pick.randint(-1, 1) * pick.getrandbits(pick.randint(1, 63))
        real = round(pick.uniform(-9, 9), pick.randint(0, 17)) * 10.0 ** pick.randint(-9, 20)
        return pick.choice([None, True, False, whole, real, pick.choice(WORDS) + '"\n\\\x01'])

    def array(self, field: pa.Field, count: int, nullable: bool = True) -> pa.Array:
        kind = field.type
        nulls = self._nulls(count, nullable)
        mask = pa.array(nulls, pa.bool_())
        if kind == pa.null():
            return pa.nulls(count)
        if pa.types.is_struct(kind):
            is_packed = b"lance-encoding:packed" in (field.metadata or {})
            members = [self.array(member, count, not is_packed) for member in kind]
            mask = None if self.version == "2.0" else mask
            return pa.StructArray.from_arrays(members, fields=list(kind), mask=mask)
        if pa.types.is_fixed_size_list(kind):
            items = self.array(kind.value_field, count * kind.list_size, nullable)
            return pa.FixedSizeListArray.from_arrays(items, type=kind, mask=mask)
        if pa.types.is_nested(kind):
            return self._lists(kind, nulls)
        if pa.types.is_dictionary(kind):
            picks = self._picks(count, 40)
            values = pa.array([str(100 - i) for i in range(40)]).cast(kind.value_type)
            return pa.DictionaryArray.from_arrays(pa.array(picks, kind.index_type, nulls), values)
        picks = self._picks(count, 3000 if kind in [*BYTES, pa.json_()] else 20_000)
        pool = self._pool(kind, int(picks.max(initial=0)) + 1)
        return pool.take(pa.array(picks, mask=nulls))

    def _lists(self, kind: pa.DataType, nulls: np.ndarray) -> pa.Array:
        count = len(nulls)
        shortest, longest = self.random.choice([(0, 0), (0, 1), (1, 3), (0, 3), (0, 3), (2, 2)])
        lengths = self.numbers.integers(shortest, longest + 1, count)
        if 0 < count < 3000 and self.random.random() < 0.2:
            lengths[self.random.randrange(count)] = 5000  # a row that spans chunks
        offsets = np.concatenate([[0], np.cumsum(lengths * ~nulls)])
        total, mask = int(offsets[-1]), pa.array(nulls, pa.bool_())
        if pa.types.is_map(kind):
            keys = self.array(kind.key_field, total, nullable=False)
            items = self.array(kind.item_field, total)
            return pa.MapArray.from_arrays(offsets, keys, items, type=kind, mask=mask)
        arrays = pa.LargeListArray if pa.types.is_large_list(kind) else pa.ListArray
        return arrays.from_arrays(offsets, self.array(kind.value_field, total), kind, mask=mask)


def append_pages(path: str, batches: list[pa.RecordBatch], version: str) -> None:
    """Adds a fragment in which each batch is a page, as otherwise only megabytes would be."""
    table = lance.dataset(path)
    model = table.get_fragments()[0].data_files()[0]
    name = f"pages-{table.version}.lance"
    with LanceFileWriter(
        f"{path}/data/{name}", batches[0].schema, version=version, data_cache_bytes=1
    ) as writer:
        for batch in batches:
            writer.write_batch(batch)
    file = DataFile(
        name, model.fields, model.column_indices, model.file_major_version, model.file_minor_version
    )
    fragment = FragmentMetadata(0, [file], sum(len(batch) for batch in batches))
    lance.LanceDataset.commit(
        path, lance.LanceOperation.Append([fragment]), read_version=table.version
    )


def plain(kind: pa.DataType) -> pa.DataType:
    """The type without dictionaries, whose order depends on where a reader ends its batches."""
    if pa.types.is_dictionary(kind):
        return kind.value_type
    if not pa.types.is_nested(kind):
        return kind
    fields = [kind.field(i) for i in range(kind.num_fields)]
    fields = [field.with_type(plain(field.type)) for field in fields]
    if pa.types.is_struct(kind):
        return pa.struct(fields)
    if pa.types.is_map(kind):
        return pa.map_(*fields[0].type)
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(fields[0], kind.list_size)
    return pa.large_list(fields[0]) if pa.types.is_large_list(kind) else pa.list_(fields[0])


def assert_equal(got: pa.Table, expected: pa.Table) -> None:
    assert got.schema.types == expected.schema.types
    assert got.column_names == expected.column_names
    for field, left, right in zip(expected.schema, got.columns, expected.columns, strict=True):
        if plain(field.type) == field.type:
            is_equal = left.equals(right)
        else:
            is_equal = left.to_pylist() == right.to_pylist()
        assert is_equal, field  # spares pytest a diff of megabytes


def writable_column(generator: Generator, name: str, scratch, counts: list[int]):
    """Draws until a column is small, and Lance accepts its type, options and data together."""
    for _ in range(10):
        field = generator.field(name)
        arrays = [generator.array(field, count) for count in counts]
        if sum(array.nbytes for array in arrays) > 8 << 20:
            continue
        tables = [pa.table([array], schema=pa.schema([field])) for array in arrays]
        try:
            for table in [*tables, pa.concat_tables(tables[:2])]:
                options = {"mode": "overwrite", "data_storage_version": generator.version}
                lance.write_dataset(table, scratch, **options).to_table().validate(full=True)
        except BaseException as error:  # a panic in Lance is no Exception
            if isinstance(error, (OSError, ValueError)) or type(error).__name__ == "PanicException":
                continue
            raise
        return field, arrays
    raise AssertionError("Lance refuses every column")

"""Tables with every feature that a commit has to keep, and ways to compare them."""

import struct
from pathlib import Path

from tests.support.commit_site import rows

LINEAGE = ["id", "_rowid", "_rowaddr", "_row_created_at_version", "_row_last_updated_at_version"]
READER_FLAGS, WRITER_FLAGS = 9, 10


def stray_files(table):
    """blobd's data files, which have a UUID for a name, and its transactions."""
    known = {f"_transactions/{t.read_version}-{t.uuid}.txn" for t in transactions(table)}
    files = table.files()
    return {f for f in files if f.startswith("data/") and "-" in f} | {
        f for f in files if f.endswith(".txn") and f not in known and b"blobd" in read(table, f)
    }


def transactions(table):
    dataset = table.open()
    return [dataset.read_transaction(v["version"]) for v in dataset.versions()]


def read(table, name):
    if table.database != "far":
        return Path(table.uri, name).read_bytes()
    bucket, key = f"{table.uri}/{name}".split("/", 3)[2:]
    return table.site.minio.client.get_object(Bucket=bucket, Key=key)["Body"].read()


def take_varint(data, at):
    value = shift = 0
    while data[at] >= 0x80:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def latest_manifest(table):
    """Its path, and its bytes up to the message's length, and the message."""
    path = min(Path(table.uri).glob("_versions/*.manifest"))
    data = path.read_bytes()
    (start,) = struct.unpack("<Q", data[-16:-8])
    return path, data[:start], data[start + 4 : -16]


def manifest_fields(table):
    message, at, fields = latest_manifest(table)[2], 0, {}
    while at < len(message):
        tag, at = take_varint(message, at)
        value, at = take_varint(message, at)
        if tag & 7 == 2:
            value, at = message[at : at + value], at + value
        fields[tag >> 3] = value
    return fields


def extend_manifest(table, more):
    path, head, message = latest_manifest(table)
    message += more
    footer = struct.pack("<QHH4s", len(head), 0, 2, b"LANC")
    path.write_bytes(head + struct.pack("<I", len(message)) + message + footer)


def describe(table):
    dataset = table.open()
    dataset.validate()
    fields = manifest_fields(table)
    return {
        "version": dataset.version,
        "rows": dataset.to_table(
            LINEAGE if dataset.has_stable_row_ids else LINEAGE[:3]
        ).to_pydict(),
        "schema": (dataset.schema, dataset.schema.metadata),
        "indices": [(i.name, i.num_rows_indexed) for i in dataset.describe_indices()],
        "config": dataset.config(),
        "metadata": dataset.metadata,
        "files": dataset.data_storage_version,
        # The flags, the highest fragment id and the next row id.
        "numbers": [fields.get(n, 0) for n in (READER_FLAGS, WRITER_FLAGS, 11, 14)],
    }


def furnish(table, config=None, metadata=None, **options):
    data = rows(*range(40)).replace_schema_metadata({"k": "v"} | (metadata or {}))
    dataset = table.write(data, max_rows_per_file=10, **options)
    dataset.update_config({"mine": "1"} | (config or {}))
    dataset.update_metadata({"owner": "us"})
    dataset.delete("id % 7 = 0")
    dataset.optimize.compact_files(target_rows_per_fragment=20)
    dataset.delete("id = 1")
    dataset.create_scalar_index("id", "BTREE")


def clone(table):
    parent = table.site.table()
    furnish(parent)
    parent.open().shallow_clone(table.uri, parent.open().version)


SPILL = {"lance.row_lineage.spill": "true", "lance.row_lineage.inline_max_bytes": "0"}
KINDS = {
    "plain": furnish,
    "stable-ids": lambda t: furnish(t, enable_stable_row_ids=True),
    "spilled-ids": lambda t: furnish(t, SPILL, enable_stable_row_ids=True),
    "inline-deletions": lambda t: furnish(t, {"lance.deletions.inline_max_bytes": "65536"}),
    "managed-blobs": lambda t: furnish(t, metadata={"lance.blob.managed": "true"}),
    "shallow-clone": clone,
}

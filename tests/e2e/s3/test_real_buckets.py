"""Buckets that are not MinIO's default one: encrypted, locked, elsewhere, or short of a feature."""

import json
import random
import subprocess
import uuid

import lance
import pyarrow as pa
import pytest

from tests.support import BUILD
from tests.support.minio import ACCESS_KEY, KMS_KEY, SECRET_KEY, Minio
from tests.support.proxy import Fault, Proxy
from tests.support.site import MIB, Site
from tests.support.tables import Folder

# Packed, copied whole, and uploaded in parts if the daemon has to carry it.
BLOBS = [random.Random(size).randbytes(size) for size in (70_000, 3 * MIB, 9 * MIB)]
COPY = {"header": "x-amz-copy-source"}


@pytest.fixture(scope="module")
def sources(tmp_path_factory, minio):
    """`main.source` on local disk and `far.source` on S3."""
    with Site(tmp_path_factory.mktemp("sources"), far=minio) as site:
        schema = pa.schema([lance.blob_field("b", dedicated_size_threshold=MIB)])
        for name in "source", "far.source":
            site.table(name).write(pa.table([lance.blob_array(BLOBS)], schema=schema))
        yield site


@pytest.fixture
def site(sources):
    return sources.reset_proxy()


def blobs_at(uri, minio):
    dataset = lance.dataset(uri, storage_options=minio.storage_options())
    return dataset.to_table(blob_handling="all_binary")["b"].to_pylist()


def copy_of(site, source):
    table = site.new_table("far")
    site.jobs.run(f"CREATE TABLE {table} AS SELECT * FROM {source}")
    is_exact = blobs_at(table.uri, site.minio) == BLOBS
    assert is_exact
    return table


def new_bucket(minio, **options):
    minio.client.create_bucket(Bucket=(name := uuid.uuid4().hex), **options)
    return name


def with_database(site, root, **settings):
    return {"databases": site.config["databases"] | {"other": {"root": root, **settings}}}


@pytest.mark.parametrize(
    ("env", "config", "expected"),
    [
        ({"AWS_SERVER_SIDE_ENCRYPTION": "AES256"}, {}, ("AES256", "")),
        (
            {"AWS_SERVER_SIDE_ENCRYPTION": "AES256"},
            {"encryption": "aws:kms", "kms_key_id": KMS_KEY},
            ("aws:kms", KMS_KEY),
        ),
    ],
)
def test_every_new_object_is_encrypted(site, env, config, expected):
    site.start(env=env, config={"s3": config})
    for table in copy_of(site, "source"), copy_of(site, "far.source"):
        for name in table.files():
            head = site.minio.client.head_object(Bucket=Minio.bucket, Key=f"{table.key}/{name}")
            key = head.get("SSEKMSKeyId", "").rpartition(":")[2]
            assert (head.get("ServerSideEncryption"), key) == expected, name
    copy_of(site, table)


def test_a_key_that_the_server_lacks_stores_nothing(site):
    site.start(
        env={"AWS_SSE_KMS_KEY_ID": "absent"},
        config={"s3": {"max_attempts": 1}, "limits": {"job_outage_ms": 0}},
    )
    table = site.new_table("far")
    job = site.jobs.wait(site.jobs.submit(f"CREATE TABLE {table} AS SELECT 1"))
    assert "key" in job.error and not table.files()


@pytest.mark.parametrize("algorithm", ["SHA256", "crc64nvme"])
def test_the_server_checks_the_checksum_that_was_asked_for(site, algorithm):
    site.start(env={"AWS_CHECKSUM_ALGORITHM": algorithm, "AWS_REQUEST_PAYER": "true"})
    copy_of(site, "source")
    puts = site.proxy.requests("PUT")
    assert any("partNumber" in put.query for put in puts)
    assert all(f"x-amz-checksum-{algorithm.lower()}" in put.amz for put in puts)
    copy_of(site, "far.source")
    assert {r.amz.get("x-amz-request-payer") for r in site.proxy.requests()} == {"requester"}


def test_a_locked_bucket_is_given_checksums_once_it_asks(site):
    bucket = new_bucket(site.minio, ObjectLockEnabledForBucket=True)
    lock = {
        "ObjectLockEnabled": "Enabled",
        "Rule": {"DefaultRetention": {"Mode": "GOVERNANCE", "Days": 1}},
    }
    site.minio.client.put_object_lock_configuration(Bucket=bucket, ObjectLockConfiguration=lock)
    site.start(config=with_database(site, f"s3://{bucket}"))
    # MinIO, unlike AWS, does not insist. It does check what it is given.
    site.proxy.play(Fault("status", method="PUT", status=400, code="MissingContentMD5", count=1))
    site.jobs.run("CREATE TABLE other.t AS SELECT * FROM source")
    refused, *others = site.proxy.requests("PUT")
    assert not refused.has_md5 and all(put.has_md5 for put in others)
    assert blobs_at(f"s3://{bucket}/t.lance", site.minio) == BLOBS


def test_a_server_without_tags_still_copies(site):
    site.start()
    site.proxy.play(
        Fault("status", header="x-amz-tagging-directive", status=501, code="NotImplemented")
    )
    copy_of(site, "far.source")
    site.proxy.clear()
    copy_of(site, "far.source")
    assert {r.status for r in site.proxy.requests() if COPY["header"] in r.amz} == {200}


@pytest.mark.parametrize(("status", "code"), [(501, "NotImplemented"), (403, "AccessDenied")])
def test_a_refused_copy_goes_through_the_daemon_and_is_not_tried_again(site, status, code):
    site.start().proxy.play(Fault("status", **COPY, status=status, code=code))
    copy_of(site, "far.source")
    site.daemon.logs("pass through this daemon")
    site.proxy.clear()
    copy_of(site, "far.source")
    assert not any(r.fault for r in site.proxy.requests())


def test_a_refused_copy_of_a_range_may_be_all_of_a_file(site):
    blobs = [random.Random(i).randbytes(MIB) for i in range(7)]
    source, table = site.new_table("far"), site.new_table("far")
    source.write(pa.table([lance.blob_array(blobs)], schema=pa.schema([lance.blob_field("b")])))
    site.start().proxy.play(Fault("status", **COPY, status=403, code="AccessDenied"))
    site.jobs.run(f"CREATE TABLE {table} AS SELECT * FROM {source} LIMIT 6")
    assert any(put.fault and "partNumber" in put.query for put in site.proxy.requests("PUT"))
    is_exact = blobs_at(table.uri, site.minio) == blobs[:6]
    assert is_exact


def test_a_database_has_its_own_endpoint_and_keys(site):
    with Minio() as second, Proxy(second.endpoint) as proxy:
        own = {
            "endpoint": proxy.endpoint,
            "access_key_id": ACCESS_KEY,
            "secret_access_key": SECRET_KEY,
        }
        root = f"s3://{Minio.bucket}/same-name"
        site.start(config=with_database(site, root, s3=own))
        site.jobs.run("CREATE TABLE other.t AS SELECT * FROM far.source")
        assert blobs_at(f"{root}/t.lance", second) == BLOBS
        assert not Folder(root, site.minio).files() and not site.proxy.count("PUT")
        assert not any(COPY["header"] in r.amz for r in proxy.requests())


def test_the_region_is_found_once(site):
    site.start(
        config={"s3": {"hedging": False}},
        env={
            "AWS_REGION": "eu-west-1",
            "AWS_ENDPOINT_URL": "",
            "AWS_ENDPOINT": site.proxy.endpoint,
        },
    )
    assert "source" in site.client.list_tables(database="far")
    copy_of(site, "far.source")
    assert sum(r.status == 400 for r in site.proxy.requests()) == 1
    site.daemon.logs("is in region us-east-1")


@pytest.mark.parametrize("versions", [3, 103])
def test_a_listing_out_of_order_still_gives_the_latest_version(site, tmp_path, versions):
    dataset = lance.write_dataset(pa.table({"id": [1]}), tmp_path)
    for i in range(versions - 1):
        dataset.update_config({"n": str(i)})
    table = site.new_table("far")
    site.minio.upload(tmp_path / "_versions", f"{table.key}/_versions")
    site.start().proxy.play(Fault("unsort", kind="list"))
    assert site.client.open_table(table.name, database="far").version == versions
    site.daemon.logs("out of order")


def check(tmp_path, minio, config, **env):
    (tmp_path / "config").write_text(json.dumps(config))
    command = [
        BUILD / "blobd",
        "--check",
        "--config",
        tmp_path / "config",
        "--state-dir",
        tmp_path / "state",
    ]
    return subprocess.run(command, env=minio.environment() | env, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"root": "s3://b--use1-az4--x-s3"}, "S3 Express"),
        ({"root": "s3://b/db/in", "s3": {"region": "r"}}, "'main' and 'other' have different"),
        ({"root": "s3://c", "s3": {"regoin": "r"}}, "did you mean s3.region"),
        ({"root": "s3://c", "s3": {"hedging": False}}, "whole daemon"),
        ({"root": "s3://c", "s3": {"max_attempts": 1}}, "whole daemon"),
        ({"root": "s3://c", "s3": {"endpoint": "c"}}, "s3://c: endpoint: expected a URL"),
        ({"root": ".", "s3": {"region": "r"}}, "on local disk"),
    ],
)
def test_a_database_that_cannot_work_is_refused_at_start_up(tmp_path, minio, other, message):
    result = check(tmp_path, minio, {"root": "s3://b/db", "databases": {"other": other}})
    assert result.returncode != 0 and message in result.stderr, result.stderr


def test_a_variable_that_is_ignored_is_named(tmp_path, minio):
    env = {"AWS_PROXY_URL": "http://me:hunter2@localhost", "AWS_USE_FIPS_ENDPOINT": "true"}
    env |= {"AWS_CHECKSUM_ALGORITHM": "CRC32", "AWS_SSE_KMS_KEY_ID": "key"}
    env |= {"AWS_DEFAULT_PROFILE": "work", "AWS_SECURITY_TOKEN": "hunter2"}
    result = check(tmp_path, minio, {"root": "s3://b"}, AWS_SERVER_SIDE_ENCRYPTION="AES256", **env)
    assert result.returncode == 0 and "hunter2" not in result.stderr
    assert all(f"{name} is ignored" in result.stderr for name in env)

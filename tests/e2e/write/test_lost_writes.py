"""No acknowledged write is lost, and no outcome is false, whatever happens around a commit."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import grpc
import lance
import pyarrow as pa
import pytest

from tests.support.commits import MANIFEST_PUT, SOURCE_ID, SOURCE_READ, clean_up, race, rows
from tests.support.daemon import wait_until
from tests.support.grpc_stubs import pb
from tests.support.jobs import Jobs
from tests.support.lancedb_clients import ipc_stream
from tests.support.proxy import Fault, Proxy
from tests.support.site import Site, eventually

ABORTED, UNKNOWN, FAILED_PRECONDITION = (
    code.value[0]
    for code in (
        grpc.StatusCode.ABORTED,
        grpc.StatusCode.UNKNOWN,
        grpc.StatusCode.FAILED_PRECONDITION,
    )
)
BLOB = bytes([SOURCE_ID]) * 70_000
MANAGED = {"lance.blob.managed": "true"}
INSERT = "INSERT INTO far.t SELECT * FROM far.source"


@pytest.fixture
def site(tmp_path, minio):
    config = {"cache_memory": 0, "max_staleness_ms": 0}
    with Site(tmp_path, far=minio, config=config) as site:
        site.table("far.source").write(rows(SOURCE_ID, size=len(BLOB)))
        yield site.start()


@pytest.fixture
def table(site):
    return site.table("far.t")


def blobs(table):
    found = table.open().to_table(["id", "b"], blob_handling="all_binary")
    return dict(zip(found["id"].to_pylist(), found["b"].to_pylist(), strict=True))


def remove_version(dataset, version):
    dataset.checkout_latest()
    dataset.cleanup_old_versions(versions=[version])


def compact_and_expire(table):
    dataset = table.open()
    dataset.optimize.compact_files()
    dataset.expire_versions(before_version=dataset.version)


def copy_state(site):
    """Gives a home for a daemon on the copy."""
    home = site.home / "copy"
    shutil.copytree(site.daemon.state_dir, home / site.daemon.state_dir.name)
    return home


def settle(daemon):
    eventually(lambda: daemon.metrics()["writes_unsettled"], 0)


def kill_as_the_manifest_lands(site, sql=INSERT):
    site.proxy.play(Fault("lose_reply", **MANIFEST_PUT, count=1), Fault("hold", **MANIFEST_PUT))
    job = site.jobs.submit(sql)
    wait_until(lambda: site.proxy.count(**MANIFEST_PUT) == 2, "the manifest is sent again")
    site.daemon.kill()
    site.proxy.play()
    return job


def upload(table, *ids, daemon=None, route="insert"):
    return table.post(route, ipc_stream(*rows(*ids, size=len(BLOB)).to_batches()), daemon)


@pytest.mark.parametrize("is_new", [False, True])
@pytest.mark.parametrize("state", ["queued", "running"])
def test_an_old_journal_finds_that_its_job_has_succeeded(site, table, state, is_new):
    site.start(config={"limits": {"jobs": 1}})
    if not is_new:
        table.write(rows(1))
    sql = "CREATE TABLE far.t AS SELECT * FROM far.source" if is_new else INSERT
    with site.holding(SOURCE_READ):
        if state == "queued":
            site.jobs.submit("CREATE TABLE far.first AS SELECT * FROM far.source")
        job = site.jobs.submit(sql)
        site.wait_for_hold()
        home = copy_state(site)
    version, files = site.jobs.wait(job).version, table.files()

    with site.serve(home=home) as restored:
        found = Jobs(restored).wait(job)
        settle(restored)
    assert (found.state, found.version, found.duplicate) == (pb.JOB_STATE_SUCCEEDED, version, False)
    assert table.files() == files and blobs(table)[SOURCE_ID] == BLOB
    assert found.rows_done == (state == "running")


@pytest.mark.parametrize("is_expired", [False, True])
def test_an_old_journal_leaves_the_files_of_an_upload_that_was_committed(site, table, is_expired):
    table.write(rows(1).replace_schema_metadata(MANAGED))
    with ThreadPoolExecutor() as pool:
        with site.holding({"key": r"\.blob$", "method": "PUT"}):
            reply = pool.submit(upload, table, SOURCE_ID)
            site.wait_for_hold()
            home = copy_state(site)
        assert reply.result().status == 200
    if is_expired:
        compact_and_expire(table)
    files = table.files()
    with site.serve(home=home) as restored:
        settle(restored)
        assert table.files() == files and blobs(table)[SOURCE_ID] == BLOB
        restored.logs("may have been committed" if is_expired else "has been committed")


def test_an_old_journal_does_not_repeat_a_job_that_cleanup_has_hidden(site, table):
    table.write(rows(1).replace_schema_metadata(MANAGED))
    with site.holding(SOURCE_READ):
        job = site.jobs.submit(INSERT)
        site.wait_for_hold()
        home = copy_state(site)
    assert site.jobs.wait(job).version == 2
    compact_and_expire(table)
    with site.serve(home=home) as restored:
        assert Jobs(restored).wait(job).error_code == UNKNOWN
        settle(restored)
    assert table.ids() == [1, SOURCE_ID] and blobs(table)[SOURCE_ID] == BLOB


def test_a_job_commits_once_while_its_journal_is_in_two_places(site, table):
    table.write(rows(1))
    with site.holding(SOURCE_READ):
        job = site.jobs.submit(INSERT)
        site.wait_for_hold()
        with site.serve(home=copy_state(site), direct=True) as clone:
            assert Jobs(clone).wait(job).version == 2
    assert site.jobs.wait(job).version == 2
    assert table.ids() == [1, SOURCE_ID] and blobs(table)[SOURCE_ID] == BLOB


def test_an_upload_that_a_clone_has_committed_succeeds(site, table):
    table.write(rows(1))
    with ThreadPoolExecutor() as pool:
        with site.holding({"key": r"_transactions/1-", "method": "PUT"}):
            reply = pool.submit(upload, table, SOURCE_ID)
            site.wait_for_hold()
            with site.serve(home=copy_state(site), direct=True):
                wait_until(lambda: table.open().version == 2, "the clone has committed it")
        assert reply.result().status == 200
    assert table.ids() == [1, SOURCE_ID]


def test_an_upload_that_a_clone_has_given_up_is_refused(site, table):
    table.write(rows(1))
    with ThreadPoolExecutor() as pool:
        with site.holding({"key": r"/data/.*\.lance$", "method": "PUT"}):
            reply = pool.submit(upload, table, SOURCE_ID)
            site.wait_for_hold()
            wait_until(lambda: any(f.endswith(".blob") for f in table.files()), "it has a blob")
            with site.serve(home=copy_state(site), direct=True) as clone:
                settle(clone)
        assert reply.result().status == 409
    assert table.ids() == [1]


@pytest.mark.parametrize("metadata", [None, MANAGED], ids=["plain", "managed"])
def test_a_commit_that_expiry_has_hidden_is_unknown_and_keeps_its_files(site, table, metadata):
    table.write(rows(1).replace_schema_metadata(metadata))
    job = kill_as_the_manifest_lands(site)
    compact_and_expire(table)
    files = table.files()
    job = site.start().jobs.wait(job)
    assert job.error_code == UNKNOWN and "may have been committed" in job.error
    assert table.files() == files and blobs(table)[SOURCE_ID] == BLOB


def test_a_job_that_never_reached_its_commit_starts_again_whatever_was_cleaned_up(site, table):
    table.write(rows(1)).insert(rows(2))
    with site.holding(SOURCE_READ):
        job = site.jobs.submit(INSERT)
        site.wait_for_hold()
        site.daemon.kill()
    compact_and_expire(table)
    assert site.start().jobs.wait(job).state == pb.JOB_STATE_SUCCEEDED
    assert table.ids() == [1, 2, SOURCE_ID]


@pytest.mark.parametrize("later", [0, 1])
def test_an_overwrite_that_a_restore_has_undone_is_not_repeated(site, table, later):
    dataset = table.write(rows(1))
    job = kill_as_the_manifest_lands(site, INSERT.replace("INTO", "OVERWRITE"))
    dataset.restore()
    for _ in range(later):
        dataset.update_config({"a": "b"})
    dataset.expire_versions(before_version=dataset.version)
    assert (site.start().jobs.wait(job).error_code, table.ids()) == (UNKNOWN, [1])


def replace_data(table, dataset):
    new = lance.fragment.LanceFragment.create(
        table.uri, pa.table({"id": [9]}), storage_options=table.storage_options
    )
    return lance.LanceOperation.DataReplacement(
        [lance.LanceOperation.DataReplacementGroup(1, new.files[0])]
    )


def update_columns(table, dataset):
    fragment = dataset.get_fragments()[-1]
    changed, fields = fragment.update_columns(fragment.to_table(with_row_id=True))[:2]
    return lance.LanceOperation.Update(updated_fragments=[changed], fields_modified=fields)


@pytest.mark.parametrize("is_expired", [False, True])
@pytest.mark.parametrize("rewrite", [replace_data, update_columns])
def test_rows_whose_file_has_been_rewritten_are_not_committed_again(
    site, table, rewrite, is_expired
):
    table.write(pa.table({"id": [1]}))
    job = kill_as_the_manifest_lands(site, "INSERT INTO far.t SELECT 9")
    dataset = lance.LanceDataset.commit(
        table.open(), rewrite(table, table.open()), 2, storage_options=table.storage_options
    )
    if is_expired:
        dataset.expire_versions(before_version=3)
    assert (site.start().jobs.wait(job).error_code, table.ids()) == (UNKNOWN, [1, 9])


def test_a_key_that_was_used_again_is_no_proof_against_its_first_write(site):
    table, sql = site.table("t"), "INSERT INTO t SELECT * FROM far.source"
    table.write(rows(1).replace_schema_metadata(MANAGED))
    with site.holding(SOURCE_READ):
        job = site.jobs.submit(sql, idempotency_key="k")
        site.wait_for_hold()
        home = copy_state(site)
    site.jobs.wait(job)
    table.open().optimize.compact_files()
    clean_up(table.open())
    with site.serve() as other:
        Jobs(other).run(sql, idempotency_key="k")
    files = table.files()
    with site.serve(home=home) as restored:
        assert Jobs(restored).wait(job).error_code == UNKNOWN
        settle(restored)
    assert table.files() == files


def test_a_race_that_was_plainly_lost_raises_no_doubt(site, table):
    dataset = table.write(rows(1))

    def win():
        dataset.insert(rows(2))
        dataset.tags.create("kept", 2)
        dataset.optimize.compact_files()
        clean_up(dataset)

    assert race(site, INSERT, win, MANIFEST_PUT).error_code == ABORTED


@pytest.mark.parametrize("restarts", [False, True])
def test_queued_jobs_do_not_each_read_the_versions_of_all_before(site, table, restarts):
    site.start(config={"limits": {"jobs": 1}})
    dataset = table.write(pa.table({"id": [0]}))
    with site.holding(SOURCE_READ):
        site.jobs.submit("CREATE TABLE first AS SELECT * FROM far.source")
        site.wait_for_hold()
        jobs = [site.jobs.submit("INSERT INTO far.t SELECT 1") for _ in range(3)]
        for i in range(70):
            dataset.update_config({"n": str(i)})
        if restarts:
            site.daemon.kill()
        site.proxy.clear()
    if restarts:
        site.restart()
    assert [site.jobs.wait(job).version for job in jobs] == [72, 73, 74]
    assert site.proxy.count("GET", "manifest", "/t.lance/") < 40


def test_a_job_whose_table_cannot_be_read_after_a_restart_ends(site, table):
    table.write(rows(1))
    with site.holding(SOURCE_READ):
        job = site.jobs.submit(INSERT)
        site.wait_for_hold()
        site.daemon.kill()
    table.put("_versions/18446744073709551614.manifest", b"damaged")
    job = site.start().jobs.wait(job)
    assert job.error_code == UNKNOWN and ".manifest" in job.error


SUCCESSORS = {
    "add-column": lambda d: d.add_columns({"n": "id + 1"}),
    "drop-column": lambda d: d.drop_columns(["x"]),
    "delete-some": lambda d: d.delete("id = 0"),
    "delete-fragment": lambda d: d.delete("id = 7"),
    "update": lambda d: d.update({"x": "5"}, "id = 7"),
    "restore": lambda d: d.restore(),
    "compact": lambda d: d.optimize.compact_files(),
}


@pytest.mark.parametrize("leaves_first", [False, True], ids=["cleanup", "hole"])
@pytest.mark.parametrize("successor", SUCCESSORS)
def test_a_manifest_in_a_gap_is_no_success(site, table, successor, leaves_first):
    dataset = table.write(rows(0, 1))

    def pass_by():
        dataset.insert(rows(7))
        SUCCESSORS[successor](dataset)
        if leaves_first:
            remove_version(dataset, 2)
        else:
            clean_up(dataset)

    job = race(site, INSERT, pass_by, MANIFEST_PUT)
    is_there = SOURCE_ID in table.ids()
    assert is_there == (job.state == pb.JOB_STATE_SUCCEEDED), job
    for version in table.open().versions():
        table.open().checkout_version(version["version"]).to_table()
    # These leave no trace of the fragment with the id that the job's would have had too.
    if successor in ("delete-fragment", "update") or (successor, leaves_first) == (
        "compact",
        False,
    ):
        assert job.error_code == UNKNOWN
    else:
        assert is_there or job.error_code == ABORTED, job


def test_a_delete_in_a_gap_is_no_success(site, table):
    dataset = table.write(rows(0, 1, 2, 3))
    with ThreadPoolExecutor() as pool:
        with site.holding(MANIFEST_PUT):
            reply = pool.submit(table.post, "delete", {"predicate": "id = 0"})
            site.wait_for_hold()
            dataset.delete("id = 1")
            dataset.delete("id = 2")
            remove_version(dataset, 2)
        assert (reply.result().status, table.ids()) == (200, [3])


@pytest.mark.parametrize("is_strict", [False, True])
@pytest.mark.parametrize("where", [SOURCE_READ, MANIFEST_PUT], ids=["writing", "committing"])
@pytest.mark.parametrize(
    "start", ["INSERT OVERWRITE far.source", "CREATE OR REPLACE TABLE far.source AS"]
)
def test_a_write_that_read_its_target_undoes_nothing(site, start, where, is_strict):
    source = site.table("far.source")
    source.open().insert(rows(1))

    def append_and_delete():
        source.open().insert(rows(2))
        source.open().delete("id = 1")

    sql = f"{start} SELECT * FROM far.source"
    job = race(site, sql, append_and_delete, where, fail_if_sources_change=is_strict)
    assert job.error_code == ABORTED and "has changed" in job.error, job
    assert source.ids() == [2, SOURCE_ID]
    assert site.jobs.run(sql).version == 5


def test_a_target_is_known_under_another_name(site):
    table = site.table("t")
    table.write(rows(1))
    (site.root.path / "alias.lance").symlink_to(table.path)
    sql = "INSERT INTO t SELECT s.* FROM far.source s WHERE id NOT IN (SELECT id FROM alias)"
    job = race(site, sql, lambda: table.open().insert(rows(SOURCE_ID)))
    assert (job.error_code, table.ids()) == (ABORTED, [1, SOURCE_ID])


def test_a_named_version_of_the_target_is_written_back_as_asked(site):
    source = site.table("far.source")
    sql = 'INSERT OVERWRITE far.source SELECT * FROM far."source@1"'
    job = race(site, sql, lambda: source.open().insert(rows(2)))
    assert (job.version, source.ids()) == (3, [SOURCE_ID])


@pytest.mark.parametrize("step", range(16))
def test_a_drop_spares_the_table_that_is_created_behind_it(site, table, step):
    """The drop is held at each of its requests after the one that takes the latest manifest."""
    table.write(rows(1, size=len(BLOB))).tags.create("old", 1)
    site.proxy.clear()
    site.proxy.play(Fault("hold", key=r"\.manifest$", method="DELETE"))
    with ThreadPoolExecutor() as pool, site.serve(direct=True) as other:
        dropped = pool.submit(table.post, "drop")
        site.wait_for_hold()
        site.proxy.clear()
        site.proxy.play(Fault("hold", skip=step))
        site.proxy.release()
        wait_until(lambda: dropped.done() or any(r.fault for r in site.proxy.requests()), "a hold")
        assert upload(table, SOURCE_ID, daemon=other, route="create").status == 200
        assert upload(table, 2, daemon=other).status == 200
        clean_up(table.open())
        site.proxy.play()
        site.proxy.release()
        assert dropped.result().status == 200
    assert blobs(table) == {2: b"\2" * len(BLOB), SOURCE_ID: BLOB}
    assert not table.open().tags.list()
    assert sum(name.startswith("data/") for name in table.files()) == 4


def test_a_drop_takes_the_overwrite_that_slips_in(site, table):
    table.write(rows(1))
    with ThreadPoolExecutor() as pool, site.serve(direct=True) as other:
        with site.holding({"key": r"\.manifest$", "method": "DELETE"}):
            dropped = pool.submit(table.post, "drop")
            site.wait_for_hold()
            assert upload(table, 2, daemon=other, route="insert?mode=overwrite").status == 200
        assert dropped.result().status == 200
    assert not table.files()


@pytest.mark.parametrize("route", ["insert", "insert?mode=overwrite"])
def test_a_write_that_begins_during_a_drop_leaves_no_broken_table(site, table, route):
    table.write(rows(1))
    with (
        ThreadPoolExecutor() as pool,
        Proxy(site.minio.endpoint) as proxy,
        site.serve(env=site.minio.environment(proxy.endpoint)) as other,
    ):
        proxy.play(Fault("hold", **MANIFEST_PUT))
        with site.holding({"key": r"\.manifest$", "method": "DELETE"}):
            dropped = pool.submit(table.post, "drop")
            site.wait_for_hold()
            written = pool.submit(upload, table, 2, daemon=other, route=route)
            wait_until(lambda: proxy.count(**MANIFEST_PUT), "the manifest is on its way")
        assert dropped.result().status == 200
        proxy.release()
        assert (written.result().status, table.files()) == (409, set())


@pytest.mark.parametrize("name", ["18446744073709551614", "1"])
def test_a_write_does_not_land_on_a_new_table_while_the_old_one_is_swept(site, table, name):
    table.write(rows(1), enable_v2_manifest_paths=name != "1")

    def drop_halfway_and_create():
        table.put(f"_versions/{name}.manifest", None)
        table.write(rows(7))

    assert race(site, INSERT, drop_halfway_and_create, MANIFEST_PUT).error_code == ABORTED
    assert table.ids() == [7] and sum(f.endswith(".manifest") for f in table.files()) == 1


def test_a_drop_stops_the_creation_whose_files_it_takes(site, table):
    with ThreadPoolExecutor() as pool, site.serve(direct=True) as other:
        with site.holding({"key": r"/data/.*\.lance$", "method": "PUT"}):
            created = pool.submit(upload, table, SOURCE_ID, route="create")
            site.wait_for_hold()
            wait_until(lambda: any(f.endswith(".blob") for f in table.files()), "it has a blob")
            assert table.post("drop", daemon=other).status == 200
        assert created.result().status == 409
    assert not table.files()


def test_a_manifest_that_arrives_after_a_restart_and_a_refusal_is_taken_back(site, table):
    dataset, manifest = table.write(rows(1)), "_versions/18446744073709551613.manifest"
    job = kill_as_the_manifest_lands(site)
    on_its_way = table.read(manifest)
    table.put(manifest, None)
    table.write(rows(2), mode="overwrite").insert(rows(3))
    assert site.start().jobs.wait(job).error_code == ABORTED
    remove_version(dataset, 2)
    table.put(manifest, on_its_way)
    assert blobs(table).keys() == {2, 3}
    wait_until(lambda: manifest not in table.files(), "it is taken back")
    assert [v["version"] for v in table.open().versions()] == [1, 3]


@pytest.fixture
def careless(site, table):
    """The proxy's edit spoils a request's signature, so the bucket is opened to anyone."""
    bucket = site.minio.bucket
    anyone = {"Effect": "Allow", "Principal": "*", "Action": "s3:PutObject"}
    statement = anyone | {"Resource": f"arn:aws:s3:::{bucket}/*"}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    site.minio.client.put_bucket_policy(Bucket=bucket, Policy=policy)
    site.proxy.ignore_conditions(bucket)
    yield
    site.minio.client.delete_bucket_policy(Bucket=bucket)


def test_a_store_that_ignores_conditions_gets_no_write(site, table, careless):
    table.write(rows(1))
    files = table.files()
    job = site.jobs.wait(site.jobs.submit(INSERT))
    assert job.error_code == FAILED_PRECONDITION
    assert "ignores If-None-Match" in job.error and "s3.only_writer" in job.error
    assert "ignores If-None-Match" in upload(table, 2).error
    assert "ignores If-None-Match" in table.post("delete", {"predicate": "true"}).error
    assert table.files() == files

    def doctors_finding() -> str:
        checks = json.loads(site.daemon.ctl("--json", "doctor").stdout)["checks"]
        (found,) = (check for check in checks if "If-None-Match" in (check["advice"] or ""))
        return found["result"]

    assert doctors_finding() == "failed"
    assert site.start(config={"s3": {"only_writer": True}}).jobs.run(INSERT).version == 2
    assert doctors_finding() == "warning"


def test_a_bucket_is_proved_once_and_within_the_table(site, table):
    lance.write_dataset(rows(1), table.uri, storage_options=table.storage_options)
    site.proxy.clear()
    assert [upload(table, i).status for i in (2, 3)] == [200, 200]
    (refused,) = (r for r in site.proxy.requests("PUT") if r.status == 412)
    assert table.key in refused.key

"""kill -9 at each step of a job: it commits exactly once, and leaves no other file."""

import itertools
import uuid

import grpc
import lance
import pytest

from tests.support.daemon import Daemon, wait_until
from tests.support.disk_faults import DiskFaults
from tests.support.jobs import Jobs
from tests.support.lance_tables import rows, write
from tests.support.proxy import Fault, Proxy

# Inline, packed, dedicated, null and empty.
VALUES = [b"i" * 8, b"p" * 60, b"d" * 300, None, b""]


def assert_committed_once(dataset, names, version):
    """`names` are the table's files, relative to its directory."""
    assert dataset.version == version
    blobs = dataset.read_blobs("blob", indices=range(dataset.count_rows()))
    assert [data for _, data in blobs] == VALUES
    (stem,) = (file.path.removesuffix(".lance") for file in dataset.get_fragments()[0].data_files())
    assert sum(name.startswith(f"data/{stem}") for name in names) == 3
    assert sum(name.startswith("data/") for name in names) == 3
    assert sum(name.startswith("_transactions/") for name in names) == version
    assert (
        sum(name.startswith("_versions/") and "hint.json" not in name for name in names) == version
    )


@pytest.mark.parametrize("creates", [False, True])
def test_a_kill_before_each_change_to_the_disk(tmp_path, creates):
    root = tmp_path / "root"
    write(root / "source.lance", VALUES)
    faults = DiskFaults(tmp_path)
    daemon = Daemon(root, env=faults.environment, home=tmp_path)
    for step in itertools.count():
        target = root / f"t{step}.lance"
        if not creates:
            lance.write_dataset(rows([]), target)
        sql = f"CREATE TABLE t{step} AS" if creates else f"INSERT INTO t{step}"
        sql += " SELECT * FROM source"
        accepted = None
        faults.kill(step)
        try:
            accepted = Jobs(daemon).submit(sql, idempotency_key=sql)
            Jobs(daemon).wait(accepted)
            break
        except grpc.RpcError:
            assert daemon.process.wait(30) == -9
        daemon.kill()
        faults.heal()
        daemon = Daemon(root, env=faults.environment, home=tmp_path)
        job = Jobs(daemon).run(sql, idempotency_key=sql)
        assert not job.duplicate
        assert accepted is None or job.id == accepted.id
        names = [str(file.relative_to(target)) for file in target.rglob("*") if file.is_file()]
        assert_committed_once(lance.dataset(target), names, 1 if creates else 2)
    faults.heal()
    daemon.stop()
    assert step > 20


@pytest.mark.parametrize("after", [None, 0], ids=["on its way", "carried out"])
def test_a_kill_during_each_request_that_changes_s3(tmp_path, minio, after):
    write(tmp_path / "root/source.lance", VALUES)
    prefix = uuid.uuid4().hex
    config = {"databases": {"far": {"root": f"s3://{minio.bucket}/{prefix}"}}}
    with Proxy(minio.endpoint) as proxy:

        def start():
            environment = minio.environment(proxy.endpoint)
            return Daemon(tmp_path / "root", config=config, env=environment, home=tmp_path)

        daemon = start()
        for step in itertools.count():
            uri = f"s3://{minio.bucket}/{prefix}/t{step}.lance"
            lance.write_dataset(rows([]), uri, storage_options=minio.storage_options())
            proxy.clear()
            proxy.play(Fault("stall", method="PUT", skip=step, count=1, seconds=600, after=after))
            # With no key, only the journal stands between this job and a second commit.
            job = Jobs(daemon).submit(f"INSERT INTO far.t{step} SELECT * FROM source")

            def is_stalled():
                return any(request.fault for request in proxy.requests("PUT"))

            wait_until(lambda d=daemon, j=job: is_stalled() or Jobs(d).get(j).version, "it stalls")
            if not is_stalled():
                break
            daemon.kill()
            proxy.play()
            daemon = start()
            assert Jobs(daemon).wait(job).version == 2
            dataset = lance.dataset(uri, storage_options=minio.storage_options())
            assert_committed_once(dataset, minio.names(f"{prefix}/t{step}.lance/"), 2)
        daemon.stop()
    assert step >= 5

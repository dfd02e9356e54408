"""One tenant that has all the turns shuts no other out, and what waits leaves with its client."""

import contextlib

import grpc
import pyarrow as pa
import pytest

from tests.support.grpc_stubs import pb
from tests.support.lancedb_clients import ipc_stream
from tests.support.raw_http import Connection, encode, request
from tests.support.site import eventually

# Nothing but cancelling ends a request that is held.
PATIENT = {"s3": {"idle_timeout_ms": 3_600_000, "hedging": False}}
LIMITS = {"queries": 2, "uploads": 2, "multipart_uploads": 2}
ROW = ipc_stream(pa.record_batch({"id": [7]}))
ALL = {"predicate": "id >= 0"}
ENDLESS = {"predicate": "repeat('é', 20000000 + id) ILIKE '%ééééééééééx%'"}


def ids(*values):
    return pa.table({"id": pa.array(values, pa.int64())})


class Tenant:
    def __init__(self, site, headers, stack):
        self.site, self.headers, self.stack = site, headers, stack

    def post(self, route, body=None):
        return request(self.site.daemon, "POST", f"/v1/table/{route}", body, self.headers)

    def begin(self, route, body=None, unsent=0):
        """Sends the request, but for its last bytes, and does not wait."""
        connection = self.stack.enter_context(Connection(self.site.daemon))
        data = encode("POST", f"/v1/table/{route}", body, self.headers)
        connection.send(data[: len(data) - unsent])
        return connection

    def begin_import(self):
        call = self.site.jobs.stub.BeginImport
        return call(pb.BeginImportRequest(table="files"), metadata=tuple(self.headers.items()))


@pytest.fixture
def site(s3_site):
    for name in "tuv":
        s3_site.table(name).write(ids(1, 2))
    s3_site.config |= PATIENT | {"limits": LIMITS}
    return s3_site


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture(params=["keys", "processes"])
def tenants(request, site, stack):
    names = "greedy", "other"
    if request.param == "keys":
        site.require_keys(admin="admin:*/*", **dict.fromkeys(names, "write:main/* read:main/*"))
    site.start()
    return [
        Tenant(site, site.keys.header(name) if site.keys else {"x-blobd-process": name}, stack)
        for name in names
    ]


@pytest.fixture
def anyone(site, stack):
    return Tenant(site, {}, stack)


def wait_for(site, **levels):
    key = site.keys["admin"] if site.keys else ""
    eventually(lambda: {k: v for k, v in site.daemon.metrics(key).items() if k in levels}, levels)


def held(site):
    return {r.key.split(".lance")[0][-1] for r in site.proxy.requests() if r.fault}


def test_a_tenant_with_all_the_turns_holds_up_only_itself(site, tenants):
    greedy, other = tenants
    with site.holding({"key": r"/[tu]\.lance", "kind": "payload"}):
        queries = [greedy.begin("t/count_rows/", ALL) for _ in range(3)]
        deletes = [greedy.begin(f"{name}/delete/", {"predicate": "id = 1"}) for name in "tu"]
        eventually(lambda: held(site), {"t", "u"})
        deletes.append(greedy.begin("w/delete/", ALL))
        uploads = [greedy.begin("v/insert/", ROW, unsent=8) for _ in range(3)]
        for _ in range(2):
            assert greedy.post("v/multipart_write/create").status == 200
            greedy.begin_import()
        assert "limits.multipart_uploads" in greedy.post("v/multipart_write/create").error
        with pytest.raises(grpc.RpcError, match=r"limits\.uploads"):
            greedy.begin_import()
        wait_for(site, queries_running=2, queries_waiting=1, uploads_running=2)

        assert other.post("v/count_rows/").json() == 2
        assert other.post("v/insert/", ROW).json() == {"version": 2}
        assert other.post("v/delete/", {"predicate": "id = 1"}).json()["num_deleted_rows"] == 1
        assert other.post("v/multipart_write/create").status == 200
        assert other.begin_import().id
    for upload in uploads:
        upload.send(ROW[-8:])
    statuses = [connection.reply().status for connection in queries + uploads + deletes]
    assert statuses == [200] * 8 + [404]


@pytest.mark.parametrize("asked", ["count", "sql"])
def test_a_tenants_work_in_a_silent_store_does_not_hold_up_its_other_work(far_site, stack, asked):
    site = far_site
    for name in "t", "far.t", "far.u":
        site.table(name).write(ids(1, 2))
    site.start(config=PATIENT | {"limits": LIMITS, "max_staleness_ms": 3_600_000})
    process = {"x-blobd-process": "one"}
    near = Tenant(site, process, stack)
    far = Tenant(site, process | {"x-lancedb-database": "far"}, stack)

    def query(sql):
        replies = site.jobs.stub.Query(pb.QueryRequest(sql=sql), metadata=tuple(process.items()))
        stack.callback(replies.cancel)
        return replies

    assert far.post("t/describe/", {}).status == 200  # so that planning has nothing to wait for
    with site.holding({}):
        for _ in range(3):
            if asked == "count":
                far.begin("t/count_rows/", ALL)
            else:
                query("SELECT sum(id) FROM far.t")
            far.begin("t/insert/", ROW)
        for name in "tu":
            far.begin(f"{name}/delete/", ALL)
        wait_for(site, calls=9, queries_running=2, queries_waiting=1, uploads_running=2)

        assert near.post("t/count_rows/").json() == 2
        assert near.post("t/insert/", ROW).json() == {"version": 2}
        assert near.post("t/delete/", ALL).json()["num_deleted_rows"] == 3


def test_without_spare_turns_the_limit_holds_for_all(site, stack):
    site.start(config={"limits": {"queries": 1, "spare_turns": 0}})
    with site.holding({"kind": "payload"}):
        for name in "ab":
            Tenant(site, {"x-blobd-process": name}, stack).begin("t/count_rows/", ALL)
        wait_for(site, queries_running=1, queries_waiting=1)


def test_an_upload_waits_only_so_long(site, anyone):
    site.start(config={"limits": {"uploads": 1, "upload_wait_ms": 50}})
    first = anyone.begin("t/insert/", ROW, unsent=8)
    wait_for(site, uploads_running=1)
    upload = anyone.post("t/multipart_write/create").json()["upload_id"]
    for route in "t/insert/", f"t/insert/?upload_id={upload}&upload_part_id=1":
        reply = anyone.post(route, ROW)
        assert reply.status == 429 and "limits.upload_wait_ms" in reply.error
    assert "has failed" in anyone.post(f"t/multipart_write/complete?upload_id={upload}").error
    first.send(ROW[-8:])
    assert first.reply().json() == {"version": 2}


def test_deletes_that_wait_for_a_table_hold_nothing_and_leave_with_their_clients(site, anyone):
    site.start()
    with site.holding({"key": r"/t\.lance", "kind": "payload"}):
        first = anyone.begin("t/delete/", {"predicate": "id = 1"})
        site.wait_for_hold()
        leavers = [anyone.begin("t/delete/", {"predicate": "id = 7"}) for _ in range(600)]
        wait_for(site, calls=602)  # more than there are workers
        assert anyone.post("u/delete/", ALL).json()["num_deleted_rows"] == 2
        last = anyone.begin("t/delete/", {"predicate": "id = 2"})
        for leaver in leavers:
            leaver.close()
        wait_for(site, calls=3)
        site.table("t").write(ids(7), mode="append")
    assert [delete.reply().json()["num_deleted_rows"] for delete in (first, last)] == [1, 1]
    assert site.table("t").ids() == [7]


def test_a_delete_that_is_running_ends_with_its_client(site, anyone):
    site.start()
    before = site.table("t").files()
    with site.holding({"kind": "payload"}):
        leaver = anyone.begin("t/delete/", ALL)
        site.wait_for_hold()
        leaver.close()
        wait_for(site, calls=1)
    assert site.table("t").files() == before


@pytest.mark.parametrize("route", ["delete", "drop"])
def test_a_commit_that_has_begun_outlasts_its_client(site, anyone, route):
    site.start()
    with site.holding({"key": "manifest", "method": "PUT" if route == "delete" else "DELETE"}):
        leaver = anyone.begin(f"t/{route}/", ALL if route == "delete" else None)
        site.wait_for_hold()
        leaver.close()
        site.daemon.metrics()  # gives the loop its turn
    wait_for(site, calls=1, writes_unsettled=0)
    assert site.table("t").ids() == [] if route == "delete" else not site.table("t").files()


def test_a_stop_waits_for_no_blocking_answer(far_site, stack):
    site, anyone = far_site, Tenant(far_site, {}, stack)
    site.table("t").write(ids(*range(100_000)))
    site.table("far.u").write(ids(1))
    # A run of rows may fill a query's memory before it looks up, which a sanitizer makes slow.
    limits = {"query_memory": "64MiB"}
    site.start(config=PATIENT | {"shutdown": {"timeout_ms": 50}, "limits": limits})
    with site.holding({}):
        for _ in range(2):
            anyone.begin("t/delete/", ENDLESS)
        far = anyone.headers | {"x-lancedb-database": "far"}
        for route, body in ("delete/", ALL), ("drop/", None), ("drop/", None), ("describe/", {}):
            Tenant(site, far, stack).begin(f"u/{route}", body)
        wait_for(site, calls=7)
        site.wait_for_hold()
        site.daemon.stop()  # which fails if it lingers
    assert (len(site.table("t").ids()), site.table("far.u").ids()) == (100_000, [1])

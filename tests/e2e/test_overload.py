"""The bounds on calls at once. A call is held open by a client that gives it no window."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import blobd
import grpc
import pytest

from tests.support import SAMPLES
from tests.support.daemon import Daemon, wait_until
from tests.support.grpc_stubs import BlobServiceStub, pb
from tests.support.keys import Keys
from tests.support.raw_grpc import HEADERS, RawConnection, read_request
from tests.support.raw_http import Connection, encode, request

LIMITS = {"calls": 3, "calls_per_key": 1}


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    path = tmp_path_factory.mktemp("keys") / "keys.json"
    return Keys(path, one="read:*/*", two="read:*/* --max-calls 2", admin="admin:*/*")


@pytest.fixture(scope="module")
def daemon(keys):
    with Daemon(SAMPLES, "--keys-file", keys.path) as daemon:
        yield daemon


@pytest.fixture
def waiting(daemon, keys):
    """Waits until that many calls do. Status must answer however full the daemon is."""
    admin = blobd.connect(daemon.address, api_key=keys["admin"])

    def waiting(count):
        wait_until(lambda: admin.status().metrics["calls_waiting"] == count, f"{count} calls wait")

    yield waiting
    wait_until(lambda: admin.status().metrics["calls"] == 1, "only this call is left")


@contextmanager
def holding(daemon, *headers):
    with RawConnection(daemon.port, window=0) as connection:
        for header in headers:
            connection.call(read_request("videos", "video", [(0, 0, 1)]), header)
            while connection.receive()[0] != HEADERS:
                pass
        yield


def list_tables(daemon, header):
    return request(daemon, "GET", "/v1/table/", headers=header)


def test_a_call_that_waits_too_long_is_told_to_try_again(daemon, keys, waiting):
    daemon.reload({"limits": LIMITS | {"call_wait_ms": 20}})
    with holding(daemon, keys.header("one"), keys.header("two")):
        reply = list_tables(daemon, keys.header("one"))
        assert reply.status == 429 and "its key" in reply.error
        assert list_tables(daemon, keys.header("two")).status == 200
        with holding(daemon, keys.header("two")), grpc.insecure_channel(daemon.address) as channel:
            with pytest.raises(grpc.RpcError) as caught:
                stub = BlobServiceStub(channel)
                stub.ListTables(pb.ListTablesRequest(), metadata=keys.header("admin").items())
            assert caught.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
            assert "limits.calls (3)" in caught.value.details()
            assert "grpc-retry-pushback-ms" in dict(caught.value.trailing_metadata())
            waiting(0)


def test_a_waiting_call_starts_when_there_is_room(daemon, keys, waiting):
    daemon.reload({"limits": LIMITS | {"call_wait_ms": 60000}})
    client = blobd.connect(daemon.address, api_key=keys["one"])
    with ThreadPoolExecutor() as pool:
        with holding(daemon, keys.header("one")):
            with Connection(daemon) as leaver:
                leaver.send(encode("GET", "/v1/table/", headers=keys.header("one")))
                waiting(1)
            waiting(0)
            over_http = pool.submit(list_tables, daemon, keys.header("one"))
            over_grpc = pool.submit(client.list_tables)
            waiting(2)
        assert over_http.result().json()["tables"] == over_grpc.result()

        with holding(daemon, keys.header("one")):
            late = pool.submit(list_tables, daemon, keys.header("one"))
            waiting(1)
            daemon.reload({})
            assert late.result().status == 200

"""Replies in memory that the daemon shares with a client on its Unix socket."""

import contextlib
import ctypes
import fcntl
import mmap
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import blobd
import lance
import pyarrow as pa
import pytest

from tests.support.daemon import wait_until
from tests.support.grpc_stubs import pb
from tests.support.raw_grpc import DATA, END_STREAM, HEADERS, RawConnection, read_request
from tests.support.site import KIB, MIB, Site, eventually

SIZES = [100 * KIB, None, 0, 3 * MIB, 5000, 100 * KIB, 100 * KIB]
ONE, OTHER, LARGE = [(0, 0, 100 * KIB)], [(5, 0, 100 * KIB)], [(3, 0, 3 * MIB)]


@pytest.fixture(scope="module")
def started(tmp_path_factory, minio):
    config = {"cache_memory": 0, "cache_disk": 0, "s3": {"fetch_regions": False}}
    with Site(tmp_path_factory.mktemp("shared_memory"), far=minio, config=config) as site:
        site.add("t", SIZES)
        schema = pa.schema([lance.blob_field("data", dedicated_size_threshold=64 * KIB + 1)])
        for name in "far.t", "far.holed", "far.slow":
            site.table(name).write(pa.table([lance.blob_array(site.blobs["t"])], schema=schema))
        yield site.start()


@pytest.fixture
def site(started):
    """Every test has to leave the whole budget behind."""
    yield started
    eventually(lambda: used(started.client), 0)


def used(client) -> int:
    return client.status().metrics["shared_memory_used_bytes"]


def connect(daemon, **options) -> blobd.Client:
    return blobd.connect(daemon.unix_address, timeout=60, **{"retry_time": 0} | options)


def is_shared(buffer: pa.Buffer) -> bool:
    with open("/proc/self/maps") as maps:
        spans = [line.split()[0].split("-") for line in maps if "/memfd:blobd" in line]
    return any(int(start, 16) <= buffer.address < int(end, 16) for start, end in spans)


def read(site, table, ranges, shared: bool | None = True) -> pa.Array:
    array = table.fetch_blob_ranges("data", ranges)
    is_exact = array.to_pylist() == site.expected("t", ranges)
    assert is_exact
    assert shared in (None, is_shared(array.buffers()[2]))
    return array


def test_a_result_that_is_written_to_spoils_no_later_one(site):
    """torch.frombuffer only warns of read-only memory, so programs do that."""
    with connect(site.daemon) as client:
        table, addresses = client.open_table("t"), set()
        for turn, ranges in enumerate([ONE, OTHER] * 6):
            data = read(site, table, ranges).buffers()[2]
            addresses.add(data.address)
            if turn % 3 > 0:
                ctypes.memset(data.address + turn * 5000, 7, 3)
                assert data[turn * 5000 : turn * 5000 + 3].to_pybytes() == b"\7\7\7"
            del data
        assert len(addresses) <= 2


@pytest.mark.parametrize("database", ["main", "far"])
def test_reads_takes_and_streams_lie_in_it(site, database):
    with connect(site.daemon) as client:
        table = client.open_table("t", database=database)
        for seed in range(3):
            read(site, table, site.random_ranges("t", 300, seed) + LARGE * seed * 2)
        read(site, table, [(4, 0, 5000)], shared=False)
        taken = table.take(range(len(SIZES)))["data"].chunk(0)
        (streamed,) = table.stream(["data"], batch_size=len(SIZES), shuffle=False)
        for array in taken, streamed["data"]:
            assert array.to_pylist() == site.blobs["t"]
            assert is_shared(array.buffers()[2])


def test_a_buffer_is_used_again_only_once_its_array_has_gone(site):
    with connect(site.daemon) as client:
        table = client.open_table("t")
        addresses = {read(site, table, ONE).buffers()[2].address for _ in range(5)}
        assert len(addresses) == 1
        ranges = [[(3, i, 100 * KIB)] for i in range(20)]
        kept = [read(site, table, each, shared=i < 16) for i, each in enumerate(ranges)]
    assert [array.to_pylist() for array in kept] == [site.expected("t", each) for each in ranges]
    assert used(site.client) >= 16 * 100 * KIB
    del kept


def test_the_callers_own_buffer_and_tcp_do_without(site):
    before = site.client.status().metrics["bytes_shared_total"]
    read(site, site.client.open_table("t"), ONE, shared=False)
    with connect(site.daemon) as client:
        buffer = bytearray(100 * KIB)
        client.open_table("t").fetch_blob_ranges_into("data", ONE, buffer)
        assert buffer == site.blobs["t"][0]
        assert client.status().metrics["bytes_shared_total"] == before


def test_a_blob_that_is_lost_midway_leaves_the_others_exact(site):
    stored, blobs = site.table("far.holed"), site.blobs["t"]
    (lost,) = (name for name in stored.files() if stored.read(name) == blobs[5])
    stored.put(lost, None)
    with connect(site.daemon) as client:
        table = client.open_table("holed", database="far")
        for rows in [0, 5, 6], [5, 6], [0, 5]:
            expected = [None if row == 5 else blobs[row] for row in rows]
            assert table.try_fetch_blobs("data", rows).values.to_pylist() == expected
            assert table.try_take(rows).values["data"].to_pylist() == expected


def test_a_read_that_the_daemon_dies_in_goes_on_at_the_next(site, tmp_path):
    path = tmp_path / "socket"
    flags = "--rpc-listen", f"unix:{path}"
    (late,) = (
        n for n in site.table("far.t").files() if site.table("far.t").read(n) == site.blobs["t"][5]
    )
    with (
        site.serve(*flags, config={"loops": 1}) as first,  # so what it has counted, it has sent
        blobd.connect(f"unix:{path}", timeout=60) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        table = client.open_table("t", database="far")
        with site.holding({"key": late, "method": "GET"}):
            result = pool.submit(read, site, table, ONE + OTHER, shared=False)
            wait_until(lambda: first.metrics()["bytes_shared_total"], "the first blob has come")
            first.kill()
        with site.serve(*flags) as second:
            result.result()
            assert second.metrics()["bytes_served_total"] == 100 * KIB


def test_the_budget_counts_what_clients_keep_and_then_the_socket_serves(site):
    def keep() -> pa.Array:
        with connect(daemon) as client:
            return read(site, client.open_table("t"), ONE, shared=None)

    with site.serve("--io-memory", "1MiB") as daemon, connect(daemon) as client:
        kept = [keep() for _ in range(6)]
        assert [is_shared(array.buffers()[2]) for array in kept] == [True] * 4 + [False] * 2
        metrics = client.status().metrics
        assert 400 * KIB <= metrics["shared_memory_used_bytes"] <= 512 * KIB
        assert metrics["io_memory_used_bytes"] >= metrics["shared_memory_used_bytes"]
        read(site, client.open_table("t", database="far"), LARGE, shared=False)
        batches = client.open_table("t", database="far").stream(
            ["data"], batch_size=1, shuffle=False
        )
        is_exact = [batch["data"][0].as_py() for batch in batches] == site.blobs["t"]
        assert is_exact

        kept.clear()
        eventually(lambda: used(client), 0)
        assert is_shared(keep().buffers()[2])
        daemon.reload(site.config | {"limits": {"shared_memory": 0}})
        assert not is_shared(keep().buffers()[2])


FORK = """
import os, sys, blobd
table = blobd.connect(sys.argv[1]).open_table("t")
def read(row): return table.fetch_blobs("data", [row])
def churn(): assert all(read(5)[0].as_py() == other for _ in range(4))
other = read(5)[0].as_py()
parents, childs = read(0), read(6)
before = parents[0].as_py(), childs[0].as_py()
go, tell = os.pipe()
if os.fork() == 0:
    del parents
    os.read(go, 1)
    churn()
    os._exit(childs[0].as_py() != before[1])
del childs
churn()
os.write(tell, b".")
assert os.wait()[1] == 0 and parents[0].as_py() == before[0]
"""


def test_neither_side_of_a_fork_changes_the_others_array(site):
    before = site.client.status().metrics["bytes_shared_total"]
    subprocess.run([sys.executable, "-c", FORK, site.daemon.unix_address], check=True)
    assert site.client.status().metrics["bytes_shared_total"] == before + 11 * 100 * KIB


LOCK = """
import ctypes, sys, threading, blobd
table = blobd.connect(sys.argv[1]).open_table("slow", database="far")
def read(): sys.stdout.buffer.write(b"".join(table.fetch_blobs("data", [4, 0]).to_pylist()))
threading.Thread(target=read).start()
while not (maps := [line for line in open("/proc/self/maps") if "/memfd:blobd" in line]): pass
start, end = (int(address, 16) for address in maps[0].split()[0].split("-"))
# All of the process might be more than it may lock.
assert ctypes.CDLL(None).syscall(int(sys.argv[2]), *map(ctypes.c_ulong, (start, end - start))) == 0
print(file=sys.stderr, flush=True)
"""


def test_memory_that_is_locked_during_a_read_shows_what_came_later(site):
    """mlockall() has the kernel copy each page of a private mapping as it is."""
    mlock = {"x86_64": "149", "aarch64": "228"}[os.uname().machine]  # sanitizers ignore mlock()
    command = [sys.executable, "-c", LOCK, site.daemon.unix_address, mlock]
    with site.holding({"key": r"\.blob$", "method": "GET"}):
        client = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        assert client.stderr.readline() == b"\n"
    is_exact = client.communicate()[0] == site.blobs["t"][4] + site.blobs["t"][0]
    assert is_exact and client.returncode == 0


def test_behind_a_proxy_it_gives_up_and_uses_the_socket(site, tmp_path):
    def relay(source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(MIB):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def serve() -> None:
        with listener.accept()[0] as near, socket.socket(socket.AF_UNIX) as far:
            far.connect(site.daemon.unix_address.removeprefix("unix:"))
            back = threading.Thread(target=relay, args=(far, near))
            back.start()
            relay(near, far)
            back.join()

    path = str(tmp_path / "proxy")
    with (
        socket.create_server(path, family=socket.AF_UNIX) as listener,
        ThreadPoolExecutor() as pool,
    ):
        pool.submit(serve)
        with blobd.connect(f"unix:{path}", retry_time=0, timeout=60) as client:
            before = client.status().metrics["reads_total"]
            table = client.open_table("t")
            assert table.take([0])["data"].to_pylist() == site.blobs["t"][:1]
            for _ in range(4):
                read(site, table, ONE, shared=False)
            assert client.status().metrics["reads_total"] == before + 5 + 2


class Collector(socket.socket):
    """Keeps the descriptors that it is sent, by their inode."""

    def __init__(self, daemon) -> None:
        super().__init__(socket.AF_UNIX)
        self.files = {}
        self.settimeout(60)
        self.connect(daemon.unix_address.removeprefix("unix:"))

    def recv_into(self, buffer) -> int:
        data, fds, *_ = socket.recv_fds(self, len(buffer), 16)
        self.files |= {os.fstat(fd).st_ino: fd for fd in fds}
        buffer[: len(data)] = data
        return len(data)


class Bare(RawConnection):
    """A client that follows the protocol only as far as a test says."""

    def __init__(self, daemon) -> None:
        super().__init__(0, over=Collector(daemon))
        self.files = self.socket.files

    def ask(self, ranges, buffer: object = 0, table: str = "main.t", **headers: str) -> int:
        headers |= {"x-blobd-shared-memory": str(buffer)}
        database, name = table.split(".")
        return self.call(read_request(name, "data", ranges, database), headers)

    def answer(self, stream: int) -> tuple[int | None, bytes]:
        """The buffer that was used, and the data."""
        body, buffer, data = b"", None, b""
        while (frame := self.receive())[:3] != (HEADERS, 4 | END_STREAM, stream):
            body += frame[3] if frame[0] == DATA and frame[2] == stream else b""
        while body:
            end = 5 + int.from_bytes(body[1:5], "big")
            message, body = pb.ReadBlobsResponse.FromString(body[5:end]), body[end:]
            data += message.data
            if (shared := message.shared).size:
                buffer = shared.buffer
                data += os.pread(self.files[buffer], shared.size, shared.offset)
        return buffer, data

    def contents(self, buffer: int) -> bytes:
        return os.pread(self.files[buffer], MIB, 0).rstrip(b"\0")

    def close(self) -> None:
        super().close()
        for fd in self.files.values():
            os.close(fd)


def test_a_client_can_only_read_it(site):
    with Bare(site.daemon) as bare:
        buffer, data = bare.answer(bare.ask(ONE))
        assert data == site.blobs["t"][0]
        assert bare.contents(buffer) == data.rstrip(b"\0")
        with open(f"/proc/self/fd/{bare.files[buffer]}", "r+b") as again:
            for fd in bare.files[buffer], again.fileno():
                for change, *arguments in [
                    (os.ftruncate, 0),
                    (os.ftruncate, 100 * MIB),
                    (os.pwrite, b"x", 0),
                    (mmap.mmap, 0),
                    (fcntl.fcntl, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE),
                ]:
                    with pytest.raises(PermissionError):
                        change(fd, *arguments)
        punch = [
            "fallocate",
            "--punch-hole",
            "--length",
            "64KiB",
            f"/proc/{os.getpid()}/fd/{bare.files[buffer]}",
        ]
        assert subprocess.run(punch, capture_output=True).returncode != 0
        assert bare.contents(buffer) == data.rstrip(b"\0")
        assert bare.answer(bare.ask(OTHER, buffer)) == (buffer, site.blobs["t"][5])
        for nonsense in "", "-1", "x", 2**64:
            assert bare.answer(bare.ask(ONE, nonsense)) == (None, data)


def test_a_buffer_serves_one_connection_and_one_key(site, tmp_path):
    with Site(tmp_path, site.root.path) as keyed:
        keyed.require_keys(one="read:main/t", two="read:main/t", none="read:main/other")
        daemon, header = keyed.start().daemon, keyed.keys.header
        with Bare(daemon) as bare, Bare(daemon) as neighbour:
            buffer, _ = bare.answer(bare.ask(ONE, **header("one")))
            before = bare.contents(buffer)
            for client, key in (neighbour, "one"), (bare, "two"):
                other, data = client.answer(client.ask(OTHER, buffer, **header(key)))
                assert other not in (buffer, None)
                assert data == site.blobs["t"][5]
            assert bare.answer(bare.ask(OTHER, buffer, **header("none"))) == (None, b"")
            assert bare.contents(buffer) == before


def test_a_cancelled_read_writes_nothing_later(site):
    with Bare(site.daemon) as bare:
        with site.holding({"key": r"\.blob$", "method": "GET"}):
            first = bare.ask(ONE, table="far.slow")
            site.wait_for_hold()
            assert used(site.client) > 0
            bare.cancel(first)
            eventually(lambda: used(site.client), 0)  # since the client never got it
        buffer, _ = bare.answer(bare.ask(ONE, table="far.slow"))
        with site.holding({"key": r"\.blob$", "method": "GET"}):
            slow = bare.ask(OTHER, buffer, "far.slow")
            site.wait_for_hold()
            assert bare.answer(bare.ask(ONE, buffer)) == (None, site.blobs["t"][0])
            bare.cancel(slow)
            assert bare.answer(bare.ask(ONE, buffer)) == (buffer, site.blobs["t"][0])
        assert bare.answer(bare.ask(OTHER, "no", "far.slow")) == (None, site.blobs["t"][5])
        assert bare.contents(buffer) == site.blobs["t"][0].rstrip(b"\0")


def test_a_client_that_asks_for_ever_more_and_reads_nothing_harms_nobody(site):
    with Bare(site.daemon) as bare, connect(site.daemon) as client:
        before = client.status().metrics["reads_total"]
        for _ in range(100):
            bare.ask(ONE)
        wait_until(lambda: client.status().metrics["reads_total"] == before + 100, "all have begun")
        read(site, client.open_table("t"), ONE, shared=None)
        read(site, site.client.open_table("t"), LARGE, shared=False)

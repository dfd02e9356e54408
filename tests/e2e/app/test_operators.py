"""What an operator uses to find trouble: doctor, query lists, metrics, dashboards and alerts."""

import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import blobd
import pyarrow as pa
import pytest

from tests.support import REPOSITORY, blobctl
from tests.support.daemon import Daemon, wait_until
from tests.support.proxy import Fault
from tests.support.raw_http import request
from tests.support.site import KIB, Site, eventually
from tests.support.tools import debian_program

MONITORING = REPOSITORY / "deploy/monitoring"
SLOW = "SELECT sum(id)\n  FROM far.t WHERE id <> $1 /* \u202e */"


@pytest.fixture(scope="module")
def shared(tmp_path_factory, minio):
    config = {
        "cache_memory": 0,
        "log": {"slow_request_ms": 1, "lines_per_second": 10_000},
        "s3": {"max_attempts": 1, "idle_timeout_ms": 600_000, "hedging": False},
    }
    with Site(tmp_path_factory.mktemp("operators"), far=minio, config=config) as site:
        site.table("far.t").write(pa.table({"id": range(5000)}))
        site.add("far.blobs", [100 * KIB] * 4)
        site.require_keys(admin="admin:*/*", own="read:*/*", other="write:*/*", meter="metrics:*/*")
        yield site.start()


@pytest.fixture
def site(shared):
    return shared.reset_proxy()


def ctl(site, key, *arguments):
    return site.daemon.ctl(*arguments, key=site.keys[key])


def scrape(site):
    page = request(site.daemon, "GET", "/metrics", None, site.keys.header("meter")).body.decode()
    return {line.split()[0]: float(line.split()[1]) for line in page.splitlines() if line[0] != "#"}


def doctor(site, *arguments):
    result = ctl(site, "admin", "--json", "doctor", *arguments)
    checks = json.loads(result.stdout)["checks"]
    assert result.returncode == any(check["result"] == "failed" for check in checks)
    return {(check["database"], check["check"]): check for check in checks}


def test_the_doctor_passes_sound_storage_and_leaves_nothing(site):
    before = [folder.files() for folder in site.databases.values()]
    results = {
        name: check["result"] for name, check in doctor(site).items() if "latency" not in name
    }
    assert results == {
        ("main", "list"): "warning",
        ("main", "read"): "skipped",
        ("main", "conditional write"): "ok",
        ("main", "clock"): "skipped",
    } | {("far", name): "ok" for name in ("list", "read", "conditional write", "clock")}
    assert [folder.files() for folder in site.databases.values()] == before
    assert b"To fix: unless the database is new" in ctl(site, "admin", "doctor").stdout
    denied = ctl(site, "other", "doctor")
    assert denied.returncode == 1 and b"admin:far/*" in denied.stdout


@pytest.mark.parametrize(
    ("where", "check", "advice"),
    [
        ({"kind": "list"}, "list", "s3:ListBucket"),
        ({"kind": "manifest"}, "read", "s3:GetObject"),
        ({"method": "PUT"}, "conditional write", "s3:PutObject"),
        ({"method": "DELETE"}, "conditional write", "s3:DeleteObject"),
    ],
)
def test_the_doctor_names_the_missing_permission(site, where, check, advice):
    site.proxy.play(Fault("status", **where, status=403, code="AccessDenied"))
    failed = [c for c in doctor(site, "--database", "far").values() if c["result"] == "failed"]
    assert [c["check"] for c in failed] == [check] and advice in failed[0]["advice"]


def test_the_doctor_warns_of_a_distant_bucket(site):
    site.proxy.play(Fault("stall", key="blobd-doctor", kind="list", seconds=0.101))
    assert doctor(site, "--database", "far")["far", "latency"]["result"] == "warning"


def test_the_doctor_warns_of_a_wrong_clock(site):
    year = time.gmtime().tm_year
    site.proxy.play(Fault("respell", kind="list", old=f" {year} ", new=f" {year - 1} "))
    clock = doctor(site, "--database", "far")["far", "clock"]
    assert clock["result"] == "warning" and "s ahead of the store's" in json.dumps(clock)


def test_a_query_is_seen_and_cancelled_by_its_key_and_by_admins_only(site):
    def listed(key):
        return json.loads(ctl(site, key, "--json", "query", "list").stdout)["queries"]

    for canceller in "own", "admin":
        with (
            blobd.connect(site.daemon.address, api_key=site.keys["own"]) as client,
            ThreadPoolExecutor() as pool,
            site.holding({"kind": "payload"}),
        ):
            answer = pool.submit(client.sql, SLOW, [271828])
            site.wait_for_hold()
            (query,) = listed("own")
            assert (query["statement"], query["key"], query["state"]) == (SLOW, "own", "running")
            assert [q["id"] for q in listed("admin")] == [query["id"]]
            assert listed("other") == listed("meter") == []
            shown = ctl(site, "own", "query", "list").stdout.decode()
            assert r"SELECT sum(id) FROM far.t WHERE id <> $1 /* \u202E */" in shown
            assert ctl(site, "other", "query", "cancel", query["id"]).returncode == 1
            assert ctl(site, canceller, "query", "cancel", query["id"]).returncode == 0
            with pytest.raises(blobd.FailedPreconditionError, match="cancelled by its key"):
                answer.result()
        assert listed("admin") == []
    line = site.daemon.logs(f"slow statement.*{query['request_id']}")
    assert "key=own" in line and "sum(id)" in line and "\u202e" not in line


def test_a_key_for_metrics_can_do_nothing_else(site):
    assert site.daemon.metrics(site.keys["meter"])["calls"] >= 1
    assert request(site.daemon, "GET", "/metrics", None, site.keys.header("other")).status == 403
    for command in ["tables"], ["describe", "t", "--database", "far"], ["drop", "t"]:
        assert b"key 'meter'" in ctl(site, "meter", *command).stderr


def test_a_stream_that_waits_for_storage_shows_in_the_metrics(site):
    before = scrape(site)
    with blobd.connect(site.daemon.address, api_key=site.keys["own"]) as client:
        stream = client.open_table("blobs", database="far").stream(["data"], batch_size=4)
        with ThreadPoolExecutor() as pool:
            with site.holding({"key": r"\.blob$"}):
                batches = pool.submit(list, stream)
                site.wait_for_hold()
                wait_until(lambda: scrape(site)["blobd_stream_batches_waiting"], "a batch waits")
            assert len(batches.result()) == 1
    eventually(lambda: scrape(site)["blobd_stream_batches_waiting"], 0)
    for name in "blobd_stream_wait_seconds_sum", "blobd_s3_read_seconds_sum":
        wait_until(lambda name=name: scrape(site)[name] > before[name], f"{name} grows")


def test_the_dashboard_and_the_alerts_are_valid_and_name_real_metrics(site, tmp_path):
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    rules = [
        {"record": f"q{i}", "expr": query.replace("$__rate_interval", "5m")}
        for i, query in enumerate(queries)
    ]
    (tmp_path / "rules").write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    promtool = [debian_program("promtool", "prometheus"), "check", "rules"]
    subprocess.run([*promtool, tmp_path / "rules", MONITORING / "alerts.yml"], check=True)

    ctl(site, "admin", "tables")
    used = set(re.findall(r"blobd_\w+", "".join(path.read_text() for path in MONITORING.iterdir())))
    assert len(used) > 20
    eventually(lambda: used - {name.partition("{")[0] for name in scrape(site)}, set())


def test_status_shows_each_server_and_names_one_that_is_down(tmp_path):
    with Daemon(tmp_path) as first, Daemon(tmp_path) as second:
        addresses = [first.address, second.unix_address]
        servers = ",".join([*addresses, f"unix:{tmp_path}/absent"])
        text = subprocess.run(blobctl.command(servers, "status"), capture_output=True)
        assert re.findall(r"address +(.*)", text.stdout.decode()) == addresses
        assert text.returncode == 0 and b"absent" in text.stderr
        found = json.loads(subprocess.check_output(blobctl.command(servers, "--json", "status")))
        assert [server["address"] for server in found["servers"]] == addresses
        assert found["metrics"] == found["servers"][0]["metrics"]


def test_connect_waits_for_a_server_that_is_starting(tmp_path):
    address = f"unix:{tmp_path}/late.sock"
    with pytest.raises(blobd.UnavailableError):
        blobd.connect(address, wait=0.15)
    with ThreadPoolExecutor() as pool:
        client = pool.submit(blobd.connect, address, wait=60)
        with Daemon(tmp_path, "--rpc-listen", address), client.result() as connected:
            assert connected.list_tables() == []

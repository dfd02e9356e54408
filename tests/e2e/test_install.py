"""`pip install`, from no more than what a source archive holds."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import REPOSITORY
from tests.support.client_tables import write_blobs
from tests.support.daemon import Daemon

# With the test environment's own setuptools, so that no package index is needed.
PIP_INSTALL = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps"]
PIP_INSTALL += ["--no-build-isolation", "--no-cache-dir", "--disable-pip-version-check"]


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Made from a copy, since a build leaves files beside its sources."""
    copy = tmp_path_factory.mktemp("checkout")
    ignored = shutil.ignore_patterns(".*", "build", "tests", "*.egg-info")
    shutil.copytree(REPOSITORY, copy, ignore=ignored, dirs_exist_ok=True)
    build = "from setuptools import build_meta; build_meta.build_sdist('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=copy, check=True)
    return next((copy / "dist").iterdir())


def test_the_installed_package_reads_a_blob(archive, tmp_path):
    target = tmp_path / "target"
    unoptimized = os.environ | {"CFLAGS": "-O0 -g0"}
    subprocess.run([*PIP_INSTALL, "--target", target, archive], env=unoptimized, check=True)
    version = (REPOSITORY / "VERSION").read_text().strip()
    assert (target / f"blobd-{version}.dist-info").is_dir()
    assert {"py.typed", "_native.pyi"} <= set(os.listdir(target / "blobd"))

    write_blobs(tmp_path / "root/t.lance", [b"hello"])
    script = """import blobd
print(blobd.__path__[0], blobd.__version__)
print(blobd.connect().open_table("t").fetch_blobs("data", [0]).to_pylist())"""
    with Daemon(tmp_path / "root") as daemon:
        environment = os.environ | {"PYTHONPATH": str(target), "BLOBD_SERVER": daemon.address}
        output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output == f"{target}/blobd {version}\n[b'hello']\n"


def test_missing_system_packages_are_named(archive, tmp_path):
    no_libraries = os.environ | {"PKG_CONFIG_LIBDIR": str(tmp_path), "PKG_CONFIG_PATH": ""}
    command = [*PIP_INSTALL, "--target", tmp_path, archive]
    result = subprocess.run(command, env=no_libraries, capture_output=True, text=True)
    assert result.returncode != 0
    assert "apt-get install libnghttp2-dev libprotobuf-c-dev" in result.stdout + result.stderr

import signal

import pytest

from tests.support import SAMPLES
from tests.support.blob_zoo import Zoo
from tests.support.commit_site import CommitSite
from tests.support.daemon import Daemon
from tests.support.minio import Minio

# A shell starts a background job with Ctrl-C ignored, and the tests of Ctrl-C would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def minio():
    with Minio() as server:
        yield server


@pytest.fixture(scope="session")
def samples():
    """A daemon on the sample tables, which no test may change."""
    with Daemon(SAMPLES) as daemon:
        yield daemon


@pytest.fixture(scope="session")
def zoo(tmp_path_factory):
    """No test may change its tables."""
    return Zoo(tmp_path_factory.mktemp("zoo"))


@pytest.fixture(scope="session")
def commit_site(tmp_path_factory, minio):
    with CommitSite(tmp_path_factory.mktemp("commits"), minio) as site:
        yield site

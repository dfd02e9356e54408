import random

import blobd
import pytest

from tests.support.client_tables import write_blobs
from tests.support.daemon import Daemon, wait_until


class Site:
    """A daemon with the table `blobs`: three fragments, a null, an empty blob and a deleted row."""

    def __init__(self, daemon: Daemon) -> None:
        self.daemon = daemon
        self.client = blobd.connect(daemon.address)
        generator = random.Random(0)
        written = [generator.randbytes(generator.randrange(100, 9000)) for _ in range(49)]
        written[3:5] = None, b""
        write_blobs(daemon.root / "blobs.lance", written, max_rows_per_file=20).delete("id = 7")
        live = [i for i in range(len(written)) if i != 7]
        self.blobs = [written[i] for i in live]
        self.row_ids = [i // 20 << 32 | i % 20 for i in live]
        self.table = self.client.open_table("blobs")
        self.ranges = [(row, 10, 50) for row in self.row_ids[5:]]
        self.pieces = [blob[10:60] for blob in self.blobs[5:]]

    def write(self, name: str, blobs: list) -> None:
        """Replaces a table's rows, and waits until the daemon sees that."""
        path = self.daemon.root / f"{name}.lance"
        version = write_blobs(path, blobs, mode="overwrite").version
        wait_until(lambda: self.client.open_table(name).version == version, "the commit shows")


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("tables")) as daemon:
        yield Site(daemon)

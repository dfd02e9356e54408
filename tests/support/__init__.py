"""What the end-to-end tests and the benchmarks share.

Importing this puts the built Python package on the path and cuts every S3 client in the process,
and in its children, off from real credentials and from instance metadata.
"""

import os
import sys
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BLOBD_BUILD", REPOSITORY / "build"))
SAMPLES = REPOSITORY / "tests" / "data"
SANITIZERS = {"sanitize": "address,undefined", "tsan": "thread"}.get(BUILD.name)
SANITIZED = SANITIZERS is not None

sys.path.insert(0, str(BUILD / "python"))
os.environ["PYTHONPATH"] = os.pathsep.join([str(BUILD / "python"), str(REPOSITORY)])

for _name in [
    name
    for name in os.environ
    if name.startswith(("AWS_", "BLOBD_SERVER", "BLOBD_API_KEY", "BLOBD_TLS_"))
]:
    del os.environ[_name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    NO_PROXY="127.0.0.1,localhost,.localhost",
    no_proxy="127.0.0.1,localhost,.localhost",
)

"""A stock grpcio client, generated from the public .proto as any user's would be."""

import subprocess
import sys
import tempfile

from tests.support import REPOSITORY

with tempfile.TemporaryDirectory() as _out:
    # In a process of its own: its protobuf and PyTorch's crash when they share one.
    subprocess.check_call(
        [
            *(sys.executable, "-m", "grpc_tools.protoc"),
            f"-I{REPOSITORY}/proto/blobd/v1",
            f"--python_out={_out}",
            f"--grpc_python_out={_out}",
            "blobd.proto",
        ]
    )
    sys.path.insert(0, _out)
    import blobd_pb2 as pb
    from blobd_pb2_grpc import BlobServiceServicer, BlobServiceStub
    from blobd_pb2_grpc import add_BlobServiceServicer_to_server as add_servicer

    sys.path.remove(_out)

__all__ = ["BlobServiceServicer", "BlobServiceStub", "add_servicer", "pb"]

"""Runs jobs with a stock gRPC client."""

import grpc

from tests.support.daemon import Daemon
from tests.support.grpc_stubs import BlobServiceStub, pb

DEADLINE = 120


class Jobs:
    """Every method gives a pb.Job. `options` are fields of SubmitJobRequest."""

    def __init__(self, daemon: Daemon) -> None:
        self.stub = BlobServiceStub(grpc.insecure_channel(daemon.unix_address))

    def submit(self, sql: str, **options: object):
        return self.stub.SubmitJob(pb.SubmitJobRequest(sql=sql, **options), timeout=DEADLINE)

    def get(self, job):
        return self.stub.GetJob(pb.GetJobRequest(id=job.id), timeout=DEADLINE)

    def cancel(self, job):
        return self.stub.CancelJob(pb.CancelJobRequest(id=job.id), timeout=DEADLINE)

    def wait(self, job):
        """However it ends."""
        *_, last = self.stub.WatchJob(pb.WatchJobRequest(id=job.id), timeout=DEADLINE)
        return last

    def run(self, sql: str, **options: object):
        """It has to succeed."""
        job = self.wait(self.submit(sql, **options))
        assert job.state == pb.JOB_STATE_SUCCEEDED, job.error
        return job

"""One exception for each status that a caller may want to tell apart."""


class Error(Exception):
    """The base of every failure of a call. `code` is the gRPC status, such as "NOT_FOUND"."""

    code: str = "UNKNOWN"


class InvalidArgumentError(Error, ValueError):
    """A malformed request or query, an unknown column, or an unknown or deleted row."""

    code = "INVALID_ARGUMENT"


class OutOfRangeError(Error, ValueError):
    """A range that overflows or ends past its blob."""

    code = "OUT_OF_RANGE"


class NotFoundError(Error, ValueError):
    """No such database, table, branch, tag or version."""

    code = "NOT_FOUND"


class FailedPreconditionError(Error):
    """The pinned version is gone, or another table has taken the name."""

    code = "FAILED_PRECONDITION"


class AlreadyExistsError(Error, ValueError):
    """The table to create is there, or an idempotency key belongs to another statement."""

    code = "ALREADY_EXISTS"


class AbortedError(Error):
    """A concurrent commit conflicts with the write, or a source changed. Nothing was committed."""

    code = "ABORTED"


class CancelledError(Error):
    """The job was cancelled. Nothing was committed."""

    code = "CANCELLED"


class UnauthenticatedError(Error):
    """The API key is missing or unknown, or one side did not accept the other's certificate."""

    code = "UNAUTHENTICATED"


class PermissionDeniedError(Error):
    """The key lacks the right, the table points outside what is allowed, or storage refused."""

    code = "PERMISSION_DENIED"


class UnimplementedError(Error):
    """The table uses a Lance feature, or the query a form, that the server does not know."""

    code = "UNIMPLEMENTED"


class DataLossError(Error):
    """A file of the table is missing, cut short or damaged."""

    code = "DATA_LOSS"


class ResourceExhaustedError(Error):
    """The request is over a limit, or there is no room for it."""

    code = "RESOURCE_EXHAUSTED"


class UnavailableError(Error, ConnectionError):
    """The server or its storage could not be reached, and retries did not help."""

    code = "UNAVAILABLE"


class DeadlineExceededError(Error, TimeoutError):
    """The call took longer than its timeout."""

    code = "DEADLINE_EXCEEDED"


class InternalError(Error):
    """A fault in the server, or a reply that broke the protocol."""

    code = "INTERNAL"


_CLASSES = {kind.code: kind for kind in Error.__subclasses__()}

# Tracebacks and pickles then use the public names.
for _kind in (Error, *_CLASSES.values()):
    _kind.__module__ = "blobd"


def error_for(code: str, message: str) -> Error:
    error = _CLASSES.get(code, Error)(message)
    error.code = code
    return error

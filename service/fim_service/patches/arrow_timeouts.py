"""Gives an Arrow file system time limits, by rebuilding it from its pickle form.

Gain: the time until a request fails, and so until the service can report an outage. It is by the
wall clock, on a local port that accepts and never answers, or that refuses.

    S3, silent      10 s in place of 99 s
    S3, refusing    0.8 s in place of 6 s
    GCS, refusing   10 s; without it, no error came in 120 s
"""

from datetime import timedelta

from pyarrow import fs

_SILENCE_SECONDS = 5


def with_timeouts(filesystem: fs.FileSystem) -> fs.FileSystem:
    """Return the file system with few retries, since the service retries by itself."""
    match filesystem.type_name:
        case "s3":
            retries = fs.AwsStandardS3RetryStrategy(max_attempts=2)
            limits = {"request_timeout": _SILENCE_SECONDS, "retry_strategy": retries}
            # Up to 10 MiB then go in one request. Arrow never aborts an upload in parts.
            limits["allow_delayed_open"] = True
        case "gcs":
            limits = {"retry_time_limit": timedelta(seconds=2 * _SILENCE_SECONDS)}
        case _:
            return filesystem
    # A URL cannot hold these options, and pickling is the only way to read the others.
    rebuild, (options,) = filesystem.__reduce__()
    return rebuild(options | limits)

"""The service's logs: text for people, or a JSON object a line for collectors."""

import json
import logging
import sys

from aiokafka import errors

from fim_core.parsing.times import format_time
from fim_service.runtime.wording import with_flags

_STANDARD_FIELDS = vars(logging.makeLogRecord({})).keys() | {"message", "color_message"}
_COMMIT_REFUSALS = (
    errors.UnknownMemberIdError,
    errors.IllegalGenerationError,
    errors.RebalanceInProgressError,
    errors.GroupCoordinatorNotAvailableError,
    errors.NotCoordinatorForGroupError,
)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": format_time(record.created * 1000),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": with_flags(record.getMessage()),
            **{key: value for key, value in vars(record).items() if key not in _STANDARD_FIELDS},
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str, separators=(",", ":"))


class TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        # A reason can quote a message, which must not steer the terminal or forge a line.
        line = with_flags(super().formatMessage(record))
        return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)


def _is_no_refused_commit(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], _COMMIT_REFUSALS))


def set_up_logs(log_format: str) -> None:
    handler = logging.StreamHandler()
    if log_format == "json" or (log_format == "auto" and not sys.stderr.isatty()):
        handler.setFormatter(JsonFormatter())
    else:
        handler.setFormatter(TextFormatter("%(asctime)s  %(message)s", "%H:%M:%S"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("fim_service").setLevel(logging.INFO)
    # It logs each retry of an outage, which the service reports once, with its reason.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    # A cancelled commit goes on in a task of aiokafka's, whose exception is never retrieved.
    logging.getLogger("asyncio").addFilter(_is_no_refused_commit)
    # Its warnings are of bad requests, so any client could fill the log.
    logging.getLogger("uvicorn.error").setLevel(logging.ERROR)

"""Keeps keys out of what Outlast logs to its user's own handlers, whose formatters know of none."""

import logging
import traceback

from outlast.secrets.redaction import redact


def redact_own_logs() -> None:
    """A filter holds for one logger and not for its children, so each of Outlast's gets it."""
    for name in list(logging.root.manager.loggerDict):
        if name.startswith("outlast."):
            logging.getLogger(name).addFilter(_without_keys)


def _without_keys(record: logging.LogRecord) -> bool:
    """Leaves a record as it is, with its exception, unless it holds a key."""
    text = record.getMessage()
    if record.exc_info and (error := record.exc_info[1]):
        text += "\n" + "".join(traceback.format_exception(error)).rstrip()
    if (clean := redact(text)) != text:
        record.msg, record.args, record.exc_info = clean, None, None
    return True

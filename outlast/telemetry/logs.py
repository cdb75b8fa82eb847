"""Structured logs: a JSON object a line, with the session, the run and the tenant, and no key."""

import json
import logging
import os
from contextvars import ContextVar
from datetime import UTC, datetime

from outlast.contracts.base import unknown
from outlast.contracts.steps import RunRef
from outlast.errors import ConfigError
from outlast.secrets.redaction import redact

about: ContextVar[dict[str, str]] = ContextVar("about")
"""Fields for every line that the current task logs."""


def about_run(run: RunRef) -> None:
    about.set({"session": run.session, "run": str(run.name)} | ({"tenant": run.tenant} if run.tenant else {}))


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": redact(record.getMessage()),
            **about.get({}),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = redact(self.formatException(record.exc_info))
        return redact(json.dumps(line, ensure_ascii=False, default=str))


def configure() -> None:
    level = os.environ.get("OUTLAST_LOG_LEVEL", "").strip().lower() or "info"
    if level not in (levels := ("debug", "info", "warning", "error")):
        raise ConfigError(f"OUTLAST_LOG_LEVEL: {unknown('level', level, levels)}")
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    for chatty in ("httpx", "httpx2", "httpcore", "alembic", "mcp"):
        logging.getLogger(chatty).setLevel(logging.WARNING)

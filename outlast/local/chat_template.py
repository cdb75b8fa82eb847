"""The prompt format that is written into a converted model."""

from pathlib import Path

CHAT_TEMPLATE = Path(__file__).with_suffix(".jinja")

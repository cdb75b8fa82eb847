"""Opens the store for the operator's commands."""

from contextlib import closing

from outlast.config import Config, load_config
from outlast.store import Store, store_url

PATIENCE_S = 5


def open_store(config: Config | None = None) -> closing[Store]:
    return closing(Store(store_url(config or load_config()), patience_s=PATIENCE_S))

"""Downloads a model from Hugging Face."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import get_session, hf_hub_download, list_repo_files
from huggingface_hub.errors import (
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
    OfflineModeIsEnabled,
)
from huggingface_hub.utils import httpx  # type: ignore[attr-defined]  # whichever client it uses
from tqdm import tqdm

from outlast.errors import ConfigError
from outlast.local import convert
from outlast.local.errors import DownloadError
from outlast.local.progress import Meter, Say

SOURCES = "safetensors"
"""The subfolder for what is needed only until it is converted."""

_USUAL_PICK = "Q4_K_M"
_PART = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")


def fetch(repository: str, pick: str | None, folder: Path, say: Say) -> Path:
    """The repository's GGUF file, or else one converted from its safetensors."""
    say(f"Downloading {repository} from Hugging Face. This happens once.")
    with _explained(repository):
        files = list_repo_files(repository)
    if pick or any(file.endswith(".gguf") for file in files):
        parts = [_download(repository, file, folder, say) for file in choose(repository, files, pick)]
        return parts[0]  # llama.cpp finds the others beside it
    return _converted(repository, files, folder, say)


def choose(repository: str, files: list[str], pick: str | None) -> list[str]:
    """The one GGUF model that `pick` means, as its parts in order."""
    models: dict[str, list[str]] = {}
    for file in sorted(files):
        if file.endswith(".gguf") and "mmproj" not in file:  # a projector is no model by itself
            models.setdefault(_PART.sub("", file), []).append(file)
    wanted = (pick or (_USUAL_PICK if len(models) > 1 else "")).lower()
    # The end of a name counts first, or Q6_K could never be told from Q6_K_L.
    matches = [name for name in models if name.lower().endswith((wanted, f"{wanted}.gguf"))]
    matches = matches or [name for name in models if wanted in name.lower()]
    if len(matches) != 1:
        raise ConfigError(
            f'local.model: write "{repository}:FILE", with one of its GGUF files: '
            f"{', '.join(matches or models) or '(it has none)'}."
        )
    return models[matches[0]]


def _converted(repository: str, files: list[str], folder: Path, say: Say) -> Path:
    sources = folder / SOURCES
    needed = {*convert.DESCRIPTIONS, convert.WEIGHTS} <= set(files)
    if needed:
        for file in convert.DESCRIPTIONS:
            _download(repository, file, sources, say)
    if not needed or not convert.is_convertible(sources):
        raise ConfigError(
            f"local.model: {repository} has no GGUF file, and Outlast converts only SmolLM2 models. "
            'Name a repository with GGUF files; such names often end in "-GGUF".'
        )
    _download(repository, convert.WEIGHTS, sources, say)
    say("Converting it for llama.cpp.")
    return convert.to_gguf(sources, folder / f"{repository.partition('/')[2]}-Q8_0.gguf")


def _download(repository: str, file: str, folder: Path, say: Say) -> Path:
    meter = Meter(file, say)

    class Bar(tqdm):  # type: ignore[type-arg]
        def __init__(self, **settings: Any) -> None:
            super().__init__(
                total=settings.get("total"), initial=settings.get("initial", 0), file=io.StringIO()
            )

        def display(self, msg: str | None = None, pos: int | None = None) -> None:
            meter.show(self.n, self.total)

    with _explained(repository):
        return Path(hf_hub_download(repository, file, local_dir=folder, tqdm_class=Bar))


@contextmanager
def _explained(repository: str) -> Iterator[None]:
    try:
        get_session()
    except OSError:
        raise ConfigError("The certificates in SSL_CERT_FILE cannot be read. Correct or unset it.") from None
    except (ValueError, httpx.InvalidURL):
        raise ConfigError(
            "A proxy variable, such as ALL_PROXY, holds no valid address. Correct it."
        ) from None
    try:
        yield
    except HFValidationError as error:
        raise ConfigError(f"local.model: {error}") from error
    except HfHubHTTPError as error:
        raise DownloadError(
            f"Hugging Face answers {error.response.status_code} for {repository}. Check the name in "
            "[local] model, and set HF_TOKEN if the repository is private or gated."
        ) from error
    except (httpx.TransportError, LocalEntryNotFoundError, OfflineModeIsEnabled) as error:
        raise DownloadError(
            f"{repository} cannot be downloaded from Hugging Face: {error}. "
            "Try again, or set an API key, or name a GGUF file in [local] model."
        ) from error

"""A local model reads a file and answers from it, after a route that is down and a key that is rejected."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import sysconfig
from functools import partial
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory
from typing import Any

from outlast.local import embedded, llama

HERE = Path(__file__).parent
OUTLAST = Path(sysconfig.get_path("scripts"), "outlast")
SESSION = "failover"
PROMPT = "Read notes.txt. What is the door code?"


def main() -> None:
    key = secrets.token_hex()
    with (
        TemporaryDirectory() as home,
        socket.socket() as closed,
        llama.serving("--api-key", key, say=partial(print, file=sys.stderr)) as llama_url,
    ):
        closed.bind(("127.0.0.1", 0))  # bound but not listening, so it refuses every connection
        set_up(Path(home), f"http://127.0.0.1:{closed.getsockname()[1]}/v1", llama_url, key)
        try:
            run = subprocess.run(
                [OUTLAST, "run", "--json", "--session", SESSION, PROMPT], stdout=subprocess.PIPE
            )
            if run.returncode:
                sys.exit(run.returncode)
            show(json.loads(run.stdout))
            if sys.stdin.isatty():
                input("Press Enter to stop the server and its UI. ")
        finally:
            embedded.down()


def set_up(home: Path, closed_url: str, llama_url: str, key: str) -> None:
    """A home of its own, so that your config, your sessions and your worker are left alone."""
    config = home / "outlast.toml"
    workspace = shutil.copytree(HERE / "workspace", home / "workspace")
    template = Template((HERE / "outlast.toml").read_text())
    config.write_text(
        template.safe_substitute(workspace=workspace, closed_url=closed_url, llama_url=llama_url)
    )
    os.environ.pop("TEMPORAL_ADDRESS", None)
    os.environ.update(
        OUTLAST_HOME=str(home), OUTLAST_CONFIG=str(config), REVOKED_KEY=secrets.token_hex(), VALID_KEY=key
    )


def show(result: dict[str, Any]) -> None:
    for failure in result["failures"]:
        print("{profile}: {reason}, so {action} ({message})".format_map(failure))
    print(f"{result['profile']} answered: {result['text']}")
    if services := embedded.running():
        print(f"{services.ui_url}/namespaces/default/workflows/session:{SESSION}")


if __name__ == "__main__":
    main()

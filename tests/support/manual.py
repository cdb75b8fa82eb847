"""The manual's programs, as files. `python manual.py FOLDER` writes them there, and needs no package."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def write_programs(folder):
    """Into a project that has a Temporal application's usual modules, which Outlast must not import."""
    for block in python_blocks("docs/tutorial.md"):
        (folder / block.partition("\n")[0].removeprefix("# ")).write_text(block)
    (folder / "readme.py").write_text(python_blocks("README.md")[0])
    for module in ("workflows", "activities", "worker", "starter"):
        (folder / f"{module}.py").write_text(
            f'raise SystemExit("Outlast imported its user\'s {module}.py")\n'
        )


if __name__ == "__main__":
    write_programs(Path(sys.argv[1]))

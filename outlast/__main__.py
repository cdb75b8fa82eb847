"""The entry of the `outlast` command."""

import gc
import sys
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> None:
    # Imports leave many objects and no garbage. To search them would slow each command's start and exit.
    gc.disable()
    from outlast.cli import cli, import_command

    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments:
        import_command(arguments[0])
    gc.freeze()
    gc.enable()
    cli(arguments, prog_name="outlast")


if __name__ == "__main__":
    main()

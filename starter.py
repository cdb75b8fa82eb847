"""The `outlast` command, for a checkout: `python starter.py run "…"`."""

from outlast.__main__ import main

if __name__ == "__main__":
    main()

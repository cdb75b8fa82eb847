"""`outlast worker`, for a checkout."""

import sys

from outlast.__main__ import main

if __name__ == "__main__":
    main(["worker", *sys.argv[1:]])

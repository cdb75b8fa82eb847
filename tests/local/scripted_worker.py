"""Stands in for `outlast worker` where only a worker's life matters. OUTLAST_SCRIPT says how it behaves."""

import os
import signal
import subprocess
import sys

script = os.environ.get("OUTLAST_SCRIPT")
if script == "fail":
    sys.exit("Error: plugin 'ledger' cannot be imported.")
if script == "ignore SIGTERM":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
subprocess.Popen(["sleep", "600"], start_new_session=True)  # like a command of the exec tool
print("worker starting" if script == "hang" else "worker ready", file=sys.stderr, flush=True)
signal.pause()

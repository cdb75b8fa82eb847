"""Compares the failover function with a table of OpenClaw's decisions, given as a CSV file."""

import csv
import sys
from pathlib import Path

from outlast.contracts.result import REASONS
from outlast.policy.failover import failover

OURS = {"format": "bad_request"}
GIVES_UP = ("surface_error", "return_error_payload")

agreed, differ = 0, []
for row in csv.DictReader(Path(sys.argv[1]).read_text().splitlines()):
    reason = OURS.get(row["failover_reason"], row["failover_reason"])
    flag = {name: value == "true" for name, value in row.items()}
    # The policy is asked only about a call that failed for a known reason. The workflow handles the rest.
    if reason not in REASONS or not flag["failover_failure"] or flag["aborted"] or flag["external_abort"]:
        continue
    decided = failover(
        row["stage"], reason, has_fallback=flag["fallback_configured"], can_rotate=not flag["profile_rotated"]
    )
    if decided == (None if row["action"] in GIVES_UP else row["action"]):
        agreed += 1
    else:
        differ.append(f"{row}: {decided}")
print(*differ[:10], f"failover table: {agreed} rows agree, {len(differ)} differ", sep="\n")
sys.exit(bool(differ) or not agreed)

"""Compares the failover function with a table of OpenClaw's decisions, given as a CSV file."""

import csv
import sys
from pathlib import Path

from outlast.contracts.result import REASONS
from outlast.policy.failover import failover

OURS = {"none": None, "": None, "format": "bad_request"}

agreed, differ = 0, []
for row in csv.DictReader(Path(sys.argv[1]).read_text().splitlines()):
    reason = OURS.get(row["failover_reason"], row["failover_reason"])
    if reason not in (None, *REASONS):
        continue
    flag = {name: value == "true" for name, value in row.items()}
    decided = failover(
        row["stage"],
        reason,
        has_fallback=flag["fallback_configured"],
        can_rotate=not flag["profile_rotated"],
        failed=flag["failover_failure"],
        timed_out=flag["timed_out"],
        during_compaction=flag["timed_out_during_compaction"],
        aborted=flag["aborted"],
        external_abort=flag["external_abort"],
    )
    if decided == (row["action"], OURS.get(row["reason"], row["reason"])):
        agreed += 1
    else:
        differ.append(f"{row}: {decided}")
print(*differ[:10], f"failover table: {agreed} rows agree, {len(differ)} differ", sep="\n")
sys.exit(bool(differ) or not agreed)

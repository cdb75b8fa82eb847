"""Runs a prompt for each line of stdin, all at once, and prints the answers in order.

Nothing here knows of rate limits. The runs share what they learn of each key: they move to one that is
free, and wait when none is.
"""

import asyncio
import sys
from collections import Counter

from outlast import Worker


async def main(prompts: list[str]) -> int:
    async with Worker() as worker:
        # Each prompt gets a fresh session. In lane `cron`, the batch gives way to people's own runs.
        runs = (worker.client.run(prompt, lane="cron", patience="1h") for prompt in prompts)
        results = await asyncio.gather(*runs)

    for result in results:
        print(f"FAILED: {result.error.message}" if result.error else " ".join(result.text.split()))
    completed = sum(result.status == "completed" for result in results)
    cures = Counter(failure.action for result in results for failure in result.failures)
    print(f"{completed} of {len(results)} completed; cures: {dict(cures)}", file=sys.stderr)
    return 0 if completed == len(results) else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main([line.strip() for line in sys.stdin if line.strip()])))

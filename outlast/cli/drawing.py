"""Draws a run's timeline."""

from datetime import UTC, datetime

from rich.console import Group, RenderableType
from rich.text import Text

from outlast import Result, Timeline, events
from outlast.cli.output import clock, counted, dollars, one_line
from outlast.cli.tables import cell, new_table
from outlast.policy.routes import duration

BAR_CELLS = 16
_WIDTH_FOR_BARS = 96
_GOOD = ("answer", "tool_calls", "done", "approved", "answered", "completed")


def color_of(outcome: str | None) -> str:
    return "green" if outcome in _GOOD else "cyan" if outcome in (None, "running", "queued") else "red"


def draw(timeline: Timeline, width: int) -> RenderableType:
    title = cell(timeline.run, "bold") + cell(f"  {timeline.status}", f"bold {color_of(timeline.status)}")
    parts: list[RenderableType] = [title]
    if start := timeline.started_at:
        end = timeline.ended_at or max(datetime.now(UTC), start)
        title.append_text(cell(f"  {_length(start, end)}, from {clock(start)}", "dim"))
        if timeline.steps:
            parts += ["", _steps(timeline, start, end, has_bars=width >= _WIDTH_FOR_BARS)]
    if timeline.result:
        parts += ["", *_ending(timeline.result)]
    return Group(*parts)


def _steps(timeline: Timeline, start: datetime, end: datetime, *, has_bars: bool) -> RenderableType:
    table = new_table(">At", "Step", "Outcome", ">Took", ">Tokens", ">Cost", *[""] * has_bars)
    for column in table.columns:
        column.no_wrap = column.header != "Step"
    for step in timeline.steps:
        row = [cell(_length(start, step.at), "dim"), _title(step)]
        if isinstance(step, events.Span):
            color = "yellow" if isinstance(step, events.Wait) else color_of(step.outcome)
            row += [cell(step.outcome or "…", color), cell(_length(step.at, step.ended_at or end))]
            if isinstance(step, events.Attempt) and step.usage.total:
                row += [cell(f"{step.usage.total:,}"), cell("" if step.cost is None else dollars(step.cost))]
            else:
                row += [Text(), Text()]
            row += [cell(_bar(step, start, end), color)] * has_bars
        table.add_row(*row)
    return table


def _title(step: events.Step) -> Text:
    match step:
        case events.Began():
            return cell(f"harness {step.selection.harness} ({step.selection.reason})", "dim")
        case events.Attempt():
            name = "attempt" if step.purpose == "answer" else "summary"
            key = step.profile.partition(":")[2]
            return cell(f"{name} {step.number}", "bold") + cell(f" · {step.model} · key {key}")
        case events.Decision(failure=failure):
            decision = cell(f"  {failure.reason} → {step.why}", "yellow")
            return decision + cell(f"\n  {one_line(failure.message, 200)}", "dim")
        case events.Tool():
            return cell("tool", "bold") + cell(" " + " · ".join(filter(None, [step.name, step.sub_agent])))
        case events.Pending(call=call):
            return cell(call.needs, "bold") + cell(f" for {call.name} ({call.call_id})")
        case events.Wait():
            return cell(step.why)
        case events.Compaction():
            sizes = " → ".join(f"{size:,}" for size in (step.tokens_before, step.tokens_after) if size)
            return cell("compaction", "bold") + cell(f" · {step.trigger} · {sizes} tokens" if sizes else "")
        case events.Progress():
            return cell(f"  “{one_line(step.text)}”", "italic")


def _ending(result: Result) -> list[Text]:
    usage = result.usage
    spent = f"{counted(usage.total, 'token')}: {usage.input:,} in, {usage.output:,} out"
    if usage.cache_read or usage.cache_write:
        spent += f", {usage.cache_read:,} read from the cache, {usage.cache_write:,} written to it"
    lines = [cell(f"{spent} · {dollars(result.cost)}", "bold")]
    lines += [cell(warning, "yellow") for warning in result.warnings]
    if result.error:
        lines.append(cell(f"{result.error.reason}: {result.error.message}", "red"))
    elif result.text:
        lines.append(cell("Answer: ", "dim") + cell(one_line(result.text)))
    return lines


def _length(start: datetime, end: datetime) -> str:
    seconds = max((end - start).total_seconds(), 0)
    return f"{seconds:.1f} s" if seconds < 120 else duration(seconds)


def _bar(span: events.Span, start: datetime, end: datetime) -> str:
    def place(moment: datetime) -> int:
        share = (moment - start).total_seconds() / max((end - start).total_seconds(), 0.001)
        return min(round(share * BAR_CELLS), BAR_CELLS)

    first = min(place(span.at), BAR_CELLS - 1)
    return " " * first + "━" * max(place(span.ended_at or end) - first, 1)

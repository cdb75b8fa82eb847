"""A plugin with a harness, a tool and a hook."""

from outlast.plugin import Attempt, BeforeToolCall, Deny, Harness, Plugin, Query, Reply, Support, Text, tool

plugin = Plugin("example")


class Echo(Harness):
    """Answers without calling a model. A real harness would drive another agent runtime here."""

    id = "echo"
    label = "Repeats the prompt"

    def supports(self, query: Query) -> Support:
        return Support(False, reason="it runs only when a request or an agent names it")

    async def run_attempt(self, attempt: Attempt) -> Reply:
        turn = attempt.session.state.get("turns", 0) + 1
        await attempt.save_state({"turns": turn})
        answer = f"Turn {turn}: {attempt.prompt.text}"
        attempt.on_text(answer)
        return Reply(parts=(Text(text=answer),))


plugin.add_harness(Echo())


@plugin.add_tool
@tool(idempotent=True)
def count_words(text: str) -> int:
    """Counts the words in a text."""
    return len(text.split())


@plugin.hook("before_tool_call")
def keep_guests_from_the_shell(call: BeforeToolCall) -> Deny | None:
    if call.tool == "exec" and call.origin.get("sender") == "guest":
        return Deny("guests may not run commands")
    return None

import pytest

from outlast.policy.leaked_calls import has_leaked_call

CALL = '{"name": "exec", "arguments": {"command": "ls"}}'
MARKUPS = [
    f"<tool_call>\n{CALL}\n</tool_call>",
    f"<tool_call>{CALL[:30]}",
    "<tool_call>\n<function=exec>\n<parameter=command>\nls\n</parameter>\n</function>\n</tool_call>",
    "<function=exec>\n<parameter=command>ls</parameter>\n</function>",
    '<function=exec>{"command": "ls"}</function>',
    "<tool_call>exec\n<arg_key>command</arg_key>\n<arg_value>ls</arg_value>\n</tool_call>",
    '<minimax:tool_call>\n<invoke name="exec">\n<parameter name="command">ls</parameter>\n</invoke>',
    '<function_calls>\n<invoke name="bash">\n</invoke>\n</function_calls>',
    '<｜DSML｜function_calls>\n<｜DSML｜invoke name="exec">\n</｜DSML｜invoke>',
    '<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>exec\n```json\n{"command": "ls"}\n```',
    "<|tool_calls_section_begin|><|tool_call_begin|>functions.exec:0<|tool_call_argument_begin|>{}",
    '<|tool_call>call:exec{command:<|"|>ls<|"|>}<tool_call|>',
    '<|tool_call_start|>[exec(command="ls")]<|tool_call_end|>',
    f"<|python_tag|>{CALL}",
    f"[TOOL_CALLS] [{CALL}]",
    '[TOOL_CALLS]exec[ARGS]{"command": "ls"}',
    f"[TOOL_REQUEST]\n{CALL}\n[END_TOOL_REQUEST]",
    f"<TOOLCALL>[{CALL}]</TOOLCALL>",
    '<|channel|>commentary to=functions.exec <|constrain|>json<|message|>{"command": "ls"}',
    'Action: exec\nAction Input: {"command": "ls"}',
    '[Called the tool exec with {"command": "ls"}]',
    CALL,
    f"[{CALL}]",
    '{"type": "function", "name": "exec", "parameters": {"command": "ls"}}',
    f"```json\n{CALL}\n```",
    f"```xml\n<tool_call>\n{CALL}\n</tool_call>\n```",
    '```tool_code\nprint(default_api.exec(command="ls"))\n```',
    '[exec(command="ls")]',
    "<exec>\n<command>ls</command>\n</exec>",
]
SPARED = [
    "Qwen wraps each call in <tool_call> and </tool_call> tags.",
    "<tool_call> is the tag that Qwen uses, and it ends with </tool_call>",
    "Mistral starts with [TOOL_CALLS], Llama with <|python_tag|> and Qwen with <function=name> instead.",
    f"It writes <tool_call>{CALL}</tool_call> when it wants a tool, and the server parses that.",
    f"It writes `<tool_call>{CALL}</tool_call>`",
    f"A call looks like this:\n```\n<tool_call>\n{CALL}\n</tool_call>\n```",
    f"The log holds this entry:\n```json\n{CALL}\n```",
    '<p>Such as:</p>\n<tool_call>{"name": "weather"}</tool_call>\nThe server then parses it.',
    '{"name": "Ada", "arguments": ["for", "against"]}',
    '{"name": "exec", "description": "Runs a command.", "parameters": {}}',
    '{"log": "<tool_call>{}</tool_call>"}',
    '```python\nexec(source="1")\n```',
    "exec(code) runs a string as Python (with care)",
]


@pytest.mark.parametrize("markup", MARKUPS)
@pytest.mark.parametrize("lead", ["", "I'll list the files now.\n\n"])
def test_a_call_in_the_text_is_found(lead, markup):
    assert has_leaked_call(lead + markup, "List the files.", ["exec"])


def test_a_call_among_other_words_is_found():
    assert has_leaked_call(f"Sure. <tool_call>{CALL}</tool_call> That lists them.", "List them.", ["exec"])


@pytest.mark.parametrize("text", SPARED)
def test_talk_about_calls_is_spared(text):
    assert not has_leaked_call(text, "How do models call tools?", ["exec"])


def test_an_example_that_was_asked_for_is_spared():
    assert not has_leaked_call(f"Like so:\n<tool_call>{CALL}</tool_call>", "Show me a <tool_call>.", ["exec"])

"""The cases are model-labelled."""

import pytest

from outlast.contracts.transcript import Part, Reasoning, Reply, Text, ToolCall
from outlast.policy.flaws import flaw_of, is_acknowledgement

TASK = "Please reconcile the ledger."
PLAN = "I'll open the ledger first, then I'll compare the totals and fix the differences."

PROMISES = [
    PLAN,
    "I’ll take a look at the config and get back to you.",
    "Sure! Let me check the logs.",
    "Okay — I'm going to run the test suite now.",
    "Let me start by reading the README:",
    "Got it. I will inspect the repository and then make the changes.",
    "I'll go ahead and update the dependency.",
    "On it.",
    "Working on it, one moment.",
    "Checking the logs now...",
    "I'm looking into it. Please hold on.",
    "Give me a moment, I'll pull up the statement.",
    "First, I need to find where the totals are computed.",
    "I'll need to open the file first.",
    "Let's start by listing the files in the workspace.",
    "My plan is to read both files and compare them.",
    "Here's my plan:\n1. Read the ledger\n2. Compare it with the bank statement\n3. Report the differences",
    "**Plan**\n- Open `ledger.csv`\n- Recompute the totals\n- Fix any mismatch",
    "Here's what I'll do:\n\n1. Load the data.\n2. Sum each column.\n3. Flag outliers.",
    "I'll do the following:\n- read the file\n- fix the bug\n- run the tests",
    "Steps:\n1. I'll read the ledger.\n2. I'll total each column.",
    "Plan:\n1. Read the ledger\n2. Spot the duplicates\n3. Net them out",
    "I found the bug. Let me fix it now.",
    "I've read the ledger. Next, I'll compare it with the statement.",
    "The test fails on line 40. Now I'll patch the parser.",
    "To reconcile the ledger, I'll begin with the opening balance. This will take a moment.",
    "I'll check the entries and let you know what I find.",
    "I'll review the entries. I'll let you know once I'm done.",
    "Apologies for the delay. I'll rerun the script right away.",
    "I'd be happy to help with that! I'll start by examining the ledger.",
    "I'm about to deploy the change.",
    "I'll use the exec tool to count the rows.",
    "I will now proceed to reconcile the ledger.",
    "Next step: I’m going to grep for the error message.",
    "I'll open the ledger now and compare the totals later.",
    "Allow me to investigate the failing job.",
    "I'll get right on that.",
    "I can do that. First I'll scan the folder, and after that I'll summarise what changed.",
    "<think>The user wants it done.</think>\nI'll open the file.",
    "我先打开账本，然后核对总额并修正差异。",
    "好的，我来检查一下日志。",
    "让我看看这个文件。",
    "收到！我这就去处理。",
    "我将首先读取配置文件，接着运行测试。",
    "接下来我会分析数据并生成报告。",
    "请稍等，我马上查一下。",
    "我的计划如下：\n1. 读取账本\n2. 对比银行流水\n3. 汇报差异",
    "正在检查账目，请稍候……",
    "我已经找到问题了。现在我来修复它。",
    "我需要先查看目录结构。",
    "首先，我会打开账本；其次，逐条比对；最后，修正差异。",
    "好的，我會先讀取檔案，再執行測試。",
    "我先看一下你的账本，然后再核对。",
    "Alright, let me dig into this.",
    "I'm going to inspect the ledger, identify mismatches, and correct them.",
    "Sure thing — I'll get started on the reconciliation right away.",
    "I will begin by gathering the statements. After that, I will cross-check each entry.",
    "Okay, I'll handle it.",
    "I'll reconcile it now.",
    "Here is my approach: first load the ledger, then match entries against the statement.",
    "Let me first understand the structure of the ledger.",
    "I'll work through the entries one by one and flag anything odd.",
    "Starting with the ledger file, I'll compare each row.",
    "Great question! I'll look that up.",
    "I'm now going to run the reconciliation script.",
    "The first step is to open the ledger. I'll do that now.",
    "I'll crunch the numbers and report back.",
    "Next I will open the ledger and see whether the totals have been updated.",
    "Let me check if the file exists.",
    "I'll check whether you have any duplicate entries.",
    "I plan to review the ledger, then summarize the discrepancies.",
    "Right away. Opening the ledger.",
    "I’ll first read the ledger; next I’ll verify the balances; finally I’ll write up the results.",
    "Plan: read the ledger, compare the totals, fix the differences.",
    "I'll take care of it. Here are the steps I'll follow:\n1. Open the file\n2. Check totals",
    "I'll look at the failed tests and figure out what's wrong.",
    "I'll find out why the build has been failing.",
    "I'm on it! I'll ping the server and check the response.",
    "我现在就去核对账本。",
    "好的，我会先查看账本，再比较总额，最后修正差异。",
    "下面我将逐步完成对账。",
    "我这边先排查一下原因。",
    "马上处理。",
    "计划：先读取文件，再对比总额。",
    "先让我了解一下项目结构。",
    "我准备先跑一遍测试，看看哪里报错。",
    "好的，我来帮你核对账本。",
    "稍等，我查一下。",
    "明白，接下来我要打开账本并核对每一笔记录。",
    "Certainly. I'll inspect the accounts and correct any discrepancies I find.",
    "I am going to open the spreadsheet and go through it line by line.",
    "Let me pull the latest statement so I can compare it.",
    "First I'll gather the data, then I'll reconcile it.",
    "I'll begin the reconciliation now.",
    "Understood, I'll run the numbers shortly.",
    "My approach:\n- load both files\n- match on reference\n- list what is left",
    "This looks like a rounding issue. Let me verify that.",
    "I'll start by checking the bank statement, and then I'll update the ledger accordingly.",
    "Hang on while I check the ledger.",
    "Okay! Time to open the ledger.",
    "I'll do that right now.",
    "Since the ledger is large, I'll process it in batches.",
    "I'm going to need to look at the raw export first.",
    "Thanks for the details. I'll investigate and follow up with the results.",
    "Let me go ahead and take a closer look at those entries.",
    "The ledger probably has duplicates. I'll search for them and remove them.",
    "I'll proceed as follows. First, I'll load the ledger. Second, I'll compare it. Finally, I'll report.",
    "Now I need to update the totals.",
    "我会先读取账本，然后逐项核对，最后给你结果。",
    "好，我现在开始对账。",
    "让我先检查一下文件内容，再决定怎么修改。",
    "我打算分三步：读取、比对、修正。",
    "没问题，我马上帮你处理。",
    "我将打开账本并检查每一笔交易。",
    "接下来，我将运行测试来验证修改。",
]

ANSWERS = [
    "The ledger is balanced: 42 entries, no differences. 账目已核对。",
    "42",
    "NO_REPLY",
    "Done.",
    "OK",
    "The totals match. I'll be happy to check the other accounts too.",
    "I fixed the rounding error. Let me know if you need anything else.",
    "I'll check it. Which ledger do you mean?",
    "I'll need the password for the bank export before I can continue.",
    "I can't open the ledger: permission denied. I'll try again once you grant access.",
    "I won't do that, because it would falsify the accounts.",
    "I will not delete the audit trail.",
    "To reconcile it:\n1. Open the ledger\n2. Compare the totals\n3. Fix the differences",
    "First, open Settings. Then click Export. Finally, upload the file.",
    "You should check the opening balance first, then compare the totals.",
    "I'd recommend running the tests before you merge.",
    "Next steps:\n1. Review the diff\n2. Merge the branch",
    "Let me explain. Reconciling means comparing two sets of records.",
    "Let me check: 6 × 7 = 42.",
    "Let me calculate that. The total is 1,204.50.",
    "Let me look at this differently: both columns are right, and the rate is wrong.",
    "I'll be brief: the ledger is fine.",
    "I'll keep that in mind.",
    "I'll remember that your fiscal year starts in April.",
    "Understood. I'll write amounts in euros from now on.",
    "I'll leave the file as it is, since nothing is wrong.",
    "I'll check again tomorrow.",
    "I'll check the ledger as soon as it is uploaded.",
    "All 42 entries match. I'll send the report if you want it.",
    "All 42 entries match. I'll check the rest if needed.",
    "The capital of Australia is Canberra. I'll add that it was founded in 1913.",
    "I'll start with the good news: the ledger balances.",
    "I'll go with PostgreSQL, because it handles concurrent writers.",
    "I'll confirm that the totals match; I checked all 42 rows.",
    "I ran the script and it printed 17.",
    "Running the tests takes about two minutes.",
    "Checking accounts usually pay no interest.",
    'The comment says "I\'ll fix this before release".',
    "Let me show the fix:\n```python\ntotal = round(total, 2)\n```",
    "The script will read the ledger and then write a report.",
    "Let me walk you through it:\n1. Open the ledger\n2. Compare the totals",
    "Let's look at an example. A debit of 5 needs a credit of 5.",
    "Send me the file and I'll check it right away.",
    "Upload the statement, and then I'll compare the totals.",
    "The file is missing, so I'll have to stop here.",
    "The ledger is balanced. I'll stop now.",
    "The ledger is balanced, so I'll make no changes.",
    "There are no differences, so I'll finish here.",
    "I'm looking forward to it.",
    "I'll do my best!",
    "账目已核对，共42条，没有差异。",
    "我已经修复了这个问题。如果需要，我会再检查其他账户。",
    "我无法打开账本，没有权限。",
    "我来检查。你指的是哪个账本？",
    "你可以先打开设置，然后点击导出。",
    "建议先备份，再运行迁移。",
    "我来解释一下：对账就是比较两份记录。",
    "我会记住的。",
    "我不会删除审计记录。",
    "请提供文件路径，我再去查看。",
    "让我算一下：结果是42。",
    "我会做饭，也会写诗。",
    "步骤如下：\n1. 打开账本\n2. 对比流水",
    "我先说结论：账目没有问题。",
    "我查看了日志，错误来自数据库连接。",
    "I'll summarize: revenue rose 4% and costs fell.",
    "The ledger balances. Next, I'd suggest archiving it.",
    "I'll admit this was tricky, but the totals agree.",
    "I will need access to the bank portal to go further.",
    "I have reconciled the ledger; I'll attach the report below.\nTotal: 42",
    "Let me be clear: no funds are missing.",
    "Reconciliation is done. I'll now wait for your review.",
    "Everything checks out, and I'll gladly run it again whenever needed.",
    "I'm going to assume you mean March. The March total is 4,200.",
    "I'll start: Knock knock.",
    "Let's see, the answer is Paris.",
    "Let me look: the ledger has 42 entries and all of them match.",
    "I checked everything. Nothing to fix, so I will leave it.",
    "Sorry, I can't help with that.",
    "The plan is to migrate in two phases, according to the document.",
    "Here is the plan from the wiki:\n1. Freeze writes\n2. Copy data",
    "We'll see.",
    "I'll write it as a haiku:\nNumbers in a row\nDebits meet their credits now\nThe ledger at rest",
    "The ledger is balanced. I'll check again next month.",
    "Fixed the off-by-one in total(). Tests pass. I'll open a PR if you'd like.",
    "The ledger is balanced: 42 entries. I will continue monitoring it.",
    "It works now, and I'll update the docs when the API is final.",
    "Your balance is $52, and I'll send a reminder on Friday.",
    "After comparing both files I see no differences, so I'll mark this as complete.",
    "Let me check… yes, the ledger is balanced.",
    "Let me confirm: you want the March ledger only.",
    "I need to know which ledger you mean.",
    "I need the file path to proceed.",
    "I have to run, bye!",
    "Checking the ledger revealed three duplicates…",
    "账本已经平衡，我会继续关注。",
    "对账完成，没有发现差异。接下来我可以帮你生成报表。",
    "我需要账本的路径才能开始核对。",
    "我先确认一下，你要核对的是三月的账本。",
    "总额是4200元，我会把它写进报告。",
    "我来回答：北京是中国的首都。",
    "抱歉，我做不到。",
    "让我看看，账本一共有42条记录，全部一致。",
    "I'll gladly help further, but the ledger is already balanced.",
    "The ledger is reconciled. I'll be here if anything else comes up.",
    "I compared both files and they agree. I'll note that row 7 is blank.",
    "Here's what I found: two duplicates. I removed them.",
    "I'll need you to unlock the file first.",
    "Before I continue, should I include pending items?",
    "Open the ledger, compare the totals, and fix any differences.",
    "I will say that the books look healthy.",
    "No changes were needed. Next time I'll check April as well.",
    "Three entries differ: 4, 9 and 12. I'll leave the decision to you.",
    "I'll answer in short: yes.",
    "Let me put it simply: debits must equal credits.",
    "I'm not going to run that command; it would wipe the disk.",
    "The job is scheduled and will run at noon.",
    "I opened the ledger, compared the totals and fixed the differences.",
    "I'll go with option B and keep the old format.",
    "Let me think. Yes, that's correct.",
    "Reading is fun.",
    "Looking good!",
    "我已核对完毕，账目平衡。",
    "账目没有问题，我会随时为你效劳。",
    "我看了一下，有三处差异。",
    "我需要你提供银行流水。",
    "先打开账本，再核对总额即可。",
    "我来总结一下：收入增长了百分之四。",
]

ASKS_FOR_A_PLAN = [
    "Give me a plan for reconciling the ledger.",
    "What’s your plan?",
    "How would you reconcile the ledger?",
    "Outline the steps you would take.",
    "Tell me what you're going to do before you start.",
    "Plan the migration, but don't change anything.",
    "Don't run anything yet.",
    "What will you do next?",
    "Describe your approach first.",
    "I just want a plan.",
    "Think it over and propose a short plan of attack.",
    "Translate into English: 我先打开账本。",
    "Repeat after me: I'll open the ledger.",
    "先给我一个计划。",
    "你打算怎么做？",
    "先别动手，说说思路。",
    "请列出对账的步骤。",
    "Row of figures. " * 5000 + "What is your plan?",
]

ASKS_FOR_WORK = [
    "Go ahead with the plan.",
    "Execute the plan.",
    "Fix the typo in plan.md.",
    "Show me plan.md",
    "Make a plan and then carry it out.",
    "Don't just tell me the plan, do it.",
    "The build is broken.",
    "Why does the ledger not balance?",
    "Reconcile the ledger and tell me the result.",
    "Fix it, but don't change anything else.",
    "Translate README.md into French and save it.",
    "ok",
    "请核对账本。",
    "按计划执行。",
    "制定计划并执行。",
]


def flaw(*parts: Part | str, prompt: str = TASK, has_tools: bool = True) -> str | None:
    reply = Reply(parts=tuple(Text(text=part) if isinstance(part, str) else part for part in parts))
    return flaw_of(reply, prompt, has_tools=has_tools)


@pytest.mark.parametrize("text", PROMISES)
def test_a_promise_is_flawed_if_there_are_tools(text: str) -> None:
    assert flaw(text) == "planning_only"
    assert flaw(text, has_tools=False) is None


@pytest.mark.parametrize("text", ANSWERS)
def test_an_answer_is_not_flawed(text: str) -> None:
    assert flaw(text) is None


@pytest.mark.parametrize("prompt", ASKS_FOR_A_PLAN, ids=lambda prompt: prompt[:60])
def test_a_plan_that_was_asked_for_is_an_answer(prompt: str) -> None:
    assert flaw(PLAN, prompt=prompt) is None


@pytest.mark.parametrize("prompt", ASKS_FOR_WORK)
def test_a_plan_is_no_answer_to_a_task(prompt: str) -> None:
    assert flaw(PLAN, prompt=prompt) == "planning_only"


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ((), "empty_response"),
        ((" \n\u200b",), "empty_response"),
        (("<think></think>",), "empty_response"),
        ((Reasoning(text="Hm."),), "reasoning_only"),
        ((Reasoning(opaque={"signature": "x"}), "\n"), "reasoning_only"),
        (("<think>Hm.</think>\n",), "reasoning_only"),
        (("<thinking>It never ends",), "reasoning_only"),
        (("<think>I'll check.</think>It is 42.",), None),
        ((Reasoning(text="Hm."), "It is 42."), None),
        ((ToolCall(id="1", name="ls"),), None),
        ((PLAN, ToolCall(id="1", name="ls")), None),
    ],
)
def test_silence_and_reasoning(parts: tuple[Part | str, ...], expected: str | None) -> None:
    assert flaw(*parts) == expected


def test_a_long_word_after_an_intent_is_judged() -> None:
    assert flaw("I'll " + "ly" * 550) is None


def test_a_cut_reply_is_no_promise() -> None:
    assert flaw_of(Reply(parts=(Text(text=PLAN),), stop_reason="length"), TASK, has_tools=True) is None


@pytest.mark.parametrize(
    "unit", ["<think>", "<think></think>", " ", "ok, ", '"', "「", "我先", "i'll now ", "-"]
)
@pytest.mark.parametrize("size", [1100, 1_000_000])
def test_repetitive_text_of_any_size_is_judged(unit: str, size: int) -> None:
    text = unit * (size // len(unit)) + "x"
    assert flaw(text) != "planning_only"
    assert flaw(PLAN, prompt=text) == "planning_only"
    assert not is_acknowledgement(text)


@pytest.mark.parametrize(
    "prompt",
    [
        "ok",
        "OK, go ahead!",
        "Yes please.",
        "Sounds good to me 👍",
        "let’s do it",
        "ＯＫ",
        "好的，继续吧！",
        "就这么办",
        "Vas-y",
    ],
)
def test_a_go_ahead(prompt: str) -> None:
    assert is_acknowledgement(prompt)


@pytest.mark.parametrize(
    "prompt",
    [
        "",
        "...",
        "ok?",
        "可以？",
        "no",
        "thanks",
        "good",
        "ok, but skip March",
        "don't do it",
        "不可以",
        "ok\nok",
        "going",
    ],
)
def test_no_go_ahead(prompt: str) -> None:
    assert not is_acknowledgement(prompt)

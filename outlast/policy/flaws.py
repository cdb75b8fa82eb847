"""Recognises replies that leave the user with nothing: silence, bare reasoning, or a promise of work.

To correct a real answer is worse than to let a promise pass, so a reply counts as a promise only when
each of its sentences is accounted for, or when it breaks off at "now I'll…". Patterns see only text of
bounded length, in the form that `_plain` gives it.
"""

import re
import unicodedata
from typing import Literal

from outlast.contracts.transcript import Reasoning, Reply

MAX_ACKNOWLEDGEMENT_CHARS = 80
MAX_PROMISE_CHARS = 1200
_PROMPT_END_CHARS = 600
"""A long prompt says what it wants at its start or its end. Its middle is material."""


def is_acknowledgement(prompt: str) -> bool:
    """Whether the user only says to go ahead."""
    prompt = prompt.strip()
    if len(prompt) > MAX_ACKNOWLEDGEMENT_CHARS or "\n" in prompt or "?" in (text := _plain(prompt)):
        return False
    rest = "".join(char for char in text if char.isalnum())
    agreed = False
    while rest:
        phrase = next((phrase for phrase in _ACKNOWLEDGING if rest.startswith(phrase)), None)
        if phrase is None:
            return False
        agreed |= phrase in _GO_AHEAD
        rest = rest.removeprefix(phrase)
    return agreed


def flaw_of(
    reply: Reply, prompt: str, *, has_tools: bool
) -> Literal["planning_only", "reasoning_only", "empty_response"] | None:
    if reply.calls:
        return None
    thought, text = _split_thought(reply.text)
    if not text:
        reasoned = thought or any(isinstance(part, Reasoning) for part in reply.parts)
        return "reasoning_only" if reasoned else "empty_response"
    if has_tools and reply.stop_reason == "end" and _only_promises(text) and not _wants_words(prompt):
        return "planning_only"
    return None


_BLANK = " \t\r\n\f\v\xa0\u200b\u200c\u200d\u2060\u3000\ufeff"
_THOUGHT = re.compile(
    rf"[{_BLANK}]*+<(think|thinking|thought|reasoning)>(.*?)(?:</\1>|\Z)", re.DOTALL | re.IGNORECASE
)


def _split_thought(text: str) -> tuple[bool, str]:
    """Whether the text opens with reasoning in tags, as some servers leave it, and what follows that."""
    thought, at = False, 0
    while block := _THOUGHT.match(text, at):
        thought, at = thought or bool(block[2].strip()), block.end()
    return thought, text[at:].strip().strip(_BLANK)


def _wants_words(prompt: str) -> bool:
    """Whether a statement of intent can be the very thing that the user asked for."""
    if len(prompt) > 2 * _PROMPT_END_CHARS:
        prompt = f"{prompt[:_PROMPT_END_CHARS]}\n{prompt[-_PROMPT_END_CHARS:]}"
    text = _plain(prompt)
    if _HOLDS_BACK.search(text):
        return True
    return bool(_ASKS_FOR_WORDS.search(text)) and not _ASKS_FOR_DEEDS.search(text)


def _only_promises(text: str) -> bool:
    if len(text) > MAX_PROMISE_CHARS or "```" in text or "NO_REPLY" in text:
        return False
    text = _plain(text)
    if _HANDS_OVER.search(text):
        return False
    sentences = [sentence for piece in _BREAK.split(text) if (sentence := _bare(piece))]
    if not sentences:
        return False
    promised = False
    for sentence in sentences:
        if _is_promise(sentence) or _PLAN_HEADING.fullmatch(sentence):
            promised = True
        elif _REPORT.search(sentence) or not (
            _ASIDE.search(sentence) or (promised and _STEP.match(sentence))
        ):
            return _is_promise(sentences[-1]) and bool(_AT_ONCE.search(sentences[-1]))
    return promised


def _is_promise(sentence: str) -> bool:
    promise = _PROMISE.search(sentence)
    return bool(promise) and not _REPORT.search(sentence) and not _FIGURE_OF_SPEECH.search(sentence)


_LOOKALIKES = str.maketrans("’‘ʼ“”。", "'''\"\"\n", "*`")
_QUOTATION = re.compile(r'"[^"\n]*"|「[^」\n]*」|^>.*', re.MULTILINE)


def _plain(text: str) -> str:
    """Lower case, with ASCII punctuation and no emphasis. What is quoted is not the writer's own word."""
    text = unicodedata.normalize("NFKC", text).casefold().translate(_LOOKALIKES)
    return re.sub(r"[^\S\n]+", " ", _QUOTATION.sub("it", text))


def _bare(sentence: str) -> str:
    """Without its list marker and its opening pleasantries."""
    return _OPENING.sub("", sentence, count=1).strip(" ,.:-")


def _any(phrases: str) -> str:
    """A pattern for any of the phrases, which are set apart by commas and a space, or by lines."""
    return "(?:" + "|".join(re.split(r",\s+|\s*\n\s*", phrases.strip())) + ")"


def _either(english: str, chinese: str) -> re.Pattern[str]:
    """English is matched in whole words. Chinese has no word boundaries."""
    return re.compile(rf"\b{_any(english)}(?!\w)|{_any(chinese)}", re.MULTILINE | re.ASCII)


def _squeezed(phrases: str) -> frozenset[str]:
    return frozenset(re.sub(r"\W", "", phrase) for phrase in phrases.split(","))


# What users say

_GO_AHEAD = _squeezed("""
    ok, okay, okey, k, kk, yes, yeah, yep, yup, sure, sure thing, alright, all right, fine, agreed, approved,
    confirmed, lgtm, go, go ahead, go on, go for it, do it, do that, do so, proceed, continue, carry on,
    keep going, keep at it, get going, get started, get on with it, start, begin, make it so, ship it, run it,
    sounds good, sounds great, looks good, that works, works for me, please do, of course, absolutely,
    好, 好的, 行, 可以, 嗯, 是, 是的, 对, 没问题, 同意, 确认, 批准, 继续, 开始, 执行, 动手, 去做, 做吧, 去吧,
    来吧, 搞吧, 就这样, 就这么办, 就这么做, 就这样做, 照做, 接着做, 繼續, 開始, 執行, 沒問題, 確認,
    はい, 続けて, 進めて, お願いします, 네, 계속, 진행해, ja, weiter, mach weiter, mach das, oui, d'accord,
    vas-y, allez-y, sí, vale, adelante, hazlo, continúa, sim, да, давай, продолжай
""")
_COURTESY = _squeezed("""
    please, pls, thanks, thank you, great, good, perfect, cool, now, then, and, just, let's, you can, to me,
    with it, with that, with the plan, 请, 請, 吧, 啊, 呀, 了, 那, 那就, 你, 谢谢, 麻烦, ください, bitte, por favor
""")
_ACKNOWLEDGING = sorted(_GO_AHEAD | _COURTESY, key=len, reverse=True)

_PLAN = r"(?:plans?|approach|strategy|steps|outline|roadmap|proposal|intentions?)(?![./_-]\w)"
_ASKS_FOR_WORDS = _either(
    rf"""
    (?:give|make|write|draft|draw up|propose|suggest|show|share|describe|explain|tell|list)\b[^.\n]{{0,30}} {_PLAN}
    (?:create|prepare|sketch|lay out|come up with|put together|need|want|like) (?:a|an|your)\b[^.\n]{{0,30}} {_PLAN}
    what(?:'s| is| are| would| will)?\b[^.\n]{{0,20}} {_PLAN}, (?:your|a|any) (?:\w+ )?plan\?, what'?s next
    (?:^|[.,:] |please |just |only |you |first )(?:plan|outline)(?![./_-]\w), plan (?:only|first|mode)
    (?:how|what) (?:would|will|might) you, (?:how|what) you(?:'d|'ll| would| will| plan| intend|'re going| are going)
    (?:how|what) (?:do|are) you (?:plan|intend|propose|go)\w*, how (?:do|can|should|would) (?:i|we), how to
    what (?:should|do) (?:i|we) do, (?:walk|talk) me through, translate, rephrase, reword, rewrite this, proofread
    (?:^|[.,:] |please |just |you )(?:say|repeat|pretend|role-?play), (?:reply|respond|answer) (?:only )?with
    (?:write|draft|compose|give|suggest)\b[^.\n]{{0,25}} (?:e-?mail|reply|message|sentence|poem|letter|stand-?up)
    in (?:english|chinese), future tense, from now on, in (?:the )?future, going forward, next time
    \A(?:thanks|thank you|bye|goodbye|good night)[ \w]{{0,10}}\W*\Z
    """,
    r"""
    (?:给|給|列|写|寫|制定|拟|做个|做一个|做一份|出个|出一|提供|说|說|讲|告诉)[^,\n]{0,15}(?:计划|計劃|計畫|方案|步骤|步驟|思路)
    (?:计划|計劃|方案|步骤|思路)(?:是什么|是什麼|有哪些|呢), 什么(?:计划|打算), 规划一下, 计划一下
    (?:打算|准备|计划|你会|你會|你将|你要|我该|我应该)(?:怎么|怎麼|怎样|如何|做什么|做些什么)
    翻译, 翻譯, 译成, 改写, 润色, 造句, 复述, 写[^,\n]{0,10}(?:邮件|回复|句), 以后, 今后, 从现在起, 下次
    \A(?:谢谢|多谢|再见|晚安)你?\W*\Z
    """,
)
_ASKS_FOR_DEEDS = _either(
    """
    (?:then|and) (?:do|execute|implement|carry|run|follow|apply), just do it, (?:no|skip the|without a) plan
    (?:don't|do not|stop) (?:just |only )?(?:plan|tell|give|describe|explain|say)(?:ning|ing)?
    """,
    "(?:然后|并|并且|直接)(?:执行|实施|动手|去做), (?:不要|别|不用)(?:只|光|再)?(?:给|说|列)",
)
_HOLDS_BACK = _either(
    r"""
    (?:don't|do not) (?:actually )?(?:do|run|change|execute|touch|edit|modify) anything(?! else| but| outside)
    (?:don't|do not)\b[^.\n]{0,40} yet, (?:don't|do not) (?:act|start|execute|implement)(?: it)?(?=[.,]|$)
    without (?:doing|running|executing|using) (?:it|anything|(?:any )?tools), (?:don't|do not) use (?:any )?tools
    (?:wait for|until|before) (?:my (?:approval|go|ok|confirmation)|i (?:approve|confirm|say))
    """,
    "(?:先|暂时|暂)(?:别|不要|不用|不)(?:动|做|执行|改|修改|操作|开始|运行), (?:不要|别)(?:动手|执行|動手|執行), 等我确认",
)

# What models say

_WORK = _any("""
    add, address, adjust, analy[sz]e, append, apply, archive, assess, attempt, audit, back up, begin, benchmark
    book, browse, build, bump, calculate, carry out, change, check, clean, clear, clone, collect, combine, commit
    compare, compile, complete, compute, conduct, configure, confirm, connect, consult, continue, convert, copy
    correct, count, crawl, create, cross-check, cross-reference, debug, delete, deploy, determine, diagnose, diff
    dig, dive, do (?:it|that|this|so|the|a), double-check, download, draft, drop, edit, evaluate, examine, execute
    explore, export, extract, fetch, figure out, fill, filter, find, finish, fix, flag, format, gather, generate
    get(?! back| out), go (?:through|over|into), grab, grep, handle, have a look, identify, implement, import
    insert, inspect, install, investigate, invoke, kick off, launch, lint, list, load, locate, look, make, map
    match, measure, merge, migrate, modify, move, navigate, open, organi[sz]e, parse, patch, peek, perform, pinpoint
    poke, post, prepare, print, proceed, process, profile, publish, pull, push, put together, query, read, rebase
    rebuild, recompute, reconcile, refactor, regenerate, remove, rename, repair, replace, reproduce, research
    resolve, restart, restore, retrieve, retry, revert, review, revise, rewrite, roll back, run, save, scan, scrape
    search, see (?:what|if|whether|how|which|where|why), send, set up, skim, sort, split, start, study, submit
    sum (?:the|up the), swap, sync, tackle, tally, take (?:care|an?(?:other)?(?: \\w+)? (?:look|peek|pass)), test
    tidy, trace, track down, trigger, try, unzip, update, upgrade, upload, use\\b.{1,40} to, validate, verify, view
    wire, work (?:on|through|out), write
""")
_WORKING = _any("""
    analy[sz]ing, applying, building, checking, comparing, creating, deploying, digging, downloading, editing
    examining, executing, fetching, fixing, getting started, inspecting, installing, investigating, loading, looking
    opening, proceeding, pulling, reading, reconciling, reviewing, running, scanning, searching, starting
    taking a look, testing, updating, verifying, working on, writing
""")
_INTENT = _any("""
    i'll, i will, i shall, i(?:'m| am) (?:now |just )?(?:going|about) to, i'm gonna, i (?:plan|intend) to, let me
    i (?:first |now |still |also )?(?:need|have|want) to, i should, let's, let us, allow me to, we'll, we will
    my (?:plan|next step|first step|approach) (?:is|will be) to, the plan is to, ^going to, ^will, ^time to, ^about to
""")
_MEANWHILE = _any(r"""
    now, first, then, next, just, also, still, \w+ly, go ahead and, go and, go, need to, have to, help you, re-?
""")
_CHINESE_WORK = _any("""
    查, 看, 读, 讀, 打开, 打開, 运行, 運行, 执行, 執行, 跑, 修, 改, 编辑, 更新, 写, 寫, 创建, 建立, 新建, 生成, 删, 添加
    搜, 找, 定位, 分析, 对比, 比较, 比对, 核对, 核對, 核实, 对账, 验证, 确认, 测试, 測試, 调试, 安装, 部署, 下载, 上传
    获取, 拉取, 提交, 合并, 重构, 实现, 处理, 處理, 整理, 统计, 计算, 扫描, 浏览, 列出, 调用, 配置, 重启, 清理, 迁移
    备份, 替换, 发送, 导出, 导入, 编译, 构建, 梳理, 审, 着手, 动手, 开始, 试, 办, 做
""")
_CHINESE_INTENT = _any("""
    我们?(?:这就|這就|现在|現在|马上|馬上|立即|立刻|先|来|來|去|将|將|会|會|要|需要|得|准备|打算|计划|正在|接下来|首先|再)
    让我, 讓我, ^(?:这就|马上|正在|现在开始|现在就|接下来[将会]), ^先(?=.{0,30}我)
""")
_PROMISE = re.compile(
    rf"\b{_INTENT},? (?:{_MEANWHILE},? ?){{0,4}}{_WORK}\b"
    rf"|\b(?:i'm|i am|i'll be) (?:now |currently )?{_WORKING}\b"
    rf"|^(?:now {_WORKING}\b.*|{_WORKING}\b(?:(?! is | are ).)* (?:now|first|next)|(?:working )?on it)$"
    rf"|{_CHINESE_INTENT}[^,不没]{{0,16}}?{_CHINESE_WORK}",
    re.ASCII,
)
_PLAN_HEADING = re.compile(
    r"(?:here(?:'s| is) )?(?:(?:my|the) )?(?:plan(?: of \w+)?|game plan)|(?:here(?:'s| is| are) )?my (?:approach|next steps)"
    r"|here(?:'s| is) (?:what|how) i(?:'ll| will|'m going to| plan to) .*"
    r"|(?:我的|执行)?(?:计划|計劃)(?:如下|是)?|我的(?:步骤|思路|做法)(?:如下|是)?"
)
_STEP = re.compile(
    rf"(?:(?:first|second|third|then|next|finally|lastly|after that|afterwards|and),? )*(?:re-?)?"
    rf"(?:{_WORK}|report|summari[sz]e|note|share|present)\b"
    rf"|(?:首先|先|然后|然後|再|接着|最后|之后|随后)|[^,]{{0,4}}(?:{_CHINESE_WORK}|汇报|总结|报告)",
    re.ASCII,
)
_ASIDE = _either(
    """
    (?:this|that|it|which) (?:will|should|may|might|would|won't) (?:only )?(?:help|take|show|tell|reveal|let|give)
    (?:this|that|it) (?:will|should) (?:ensure|fix|confirm|allow), that way, needs? (?:to be|a closer|some), requires
    ^i(?:'ll| will) (?:then )?(?:report|summari[sz]e|share|let you know|get back|tell you|keep you|give you|show you)
    (?:then|that|finally|afterwards),? i(?:'ll| will), ^i (?:can|'d be \\w+ to) (?:help|do|handle|take care)
    ^i understand, ^you (?:want|need|would like|'d like) me to
    """,
    "这样(?:就|可以|能), 需要(?:先|一点|一些|几), (?:告诉|汇报给|反馈给|通知)[你您], 我(?:来|可以)帮[你您]",
)
_PLEASANTRY = _any(r"""
    sure(?: thing)?, ok(?:ay)?, al{1,2} ?right, right, got it, understood, of course, certainly, absolutely, yes
    no problem, will do, great, perfect, good, (?:good|great) (?:question|idea|catch|point|call), sounds good, hmm+
    thanks(?: for [\w ]+)?, thank you(?: for [\w ]+)?, (?:i'm )?sorry(?: (?:about|for) [\w ]+)?, (?:my )?apologies
    you're (?:\w+ )?right, (?:i'd be |i'm )?(?:happy|glad) to(?: help)?(?: with \w+)?, i see, hi, hello, well
    (?:just |give me |wait )?(?:a|one) (?:moment|sec(?:ond)?|minute)(?: please)?, (?:please )?(?:hold on|hang on)
    (?:please )?(?:stand by|wait|bear with me|hang tight|stay tuned), let me think(?: about \w+)?
    好的?, 行, 嗯, 收到, 明白了?, 了解, 没问题, 沒問題, 当然(?:可以)?, 可以, 抱歉, 请?稍[等候](?:一下|片刻)?, 請稍[等候]
""")
_OPENING = re.compile(
    rf"\W*(?:(?:step |第)?\d{{1,2}}步?(?:[.)、:]|$)(?!\d) ?)?(?:{_PLEASANTRY}(?:[,—–-]\W*| [—–-] |\W*$))*"
)
_BREAK = re.compile(r"[\n!;]|\.+(?= |$)|:(?![\d/\\])")
_AT_ONCE = _either(
    "let me, now, next, right away", "让我, 讓我, 现在, 現在, 这就, 马上, 接下来, 下一步, 我来"
)
_REPORT = _either(
    r"""
    i(?:'ve| have)(?! to| a look) \w+, i (?:just |already |also )?(?:\w+[^e\W]ed|found|ran|did|wrote|made|saw|sent|got)
    ^(?:all )?(?:done|finished|fixed), (?:answer|result|total|cause|reason) (?:is|was)(?= \S*\d| that), turns out
    (?<!what )(?<!that )(?:has|have) been \w+, here (?:is|are) the, here's the (?!plan), it's \d+, = ?\d+
    """,
    "^已, 我已, 已经?(?:完成|核对|修复|处理), 完成了, (?:发现|找到|查|看|检查|核对|修改|修复|运行)[了过], 答案是, 结果是, 原因是",
)
_FIGURE_OF_SPEECH = _either(
    r"""
    let me (?:just |also )?(?:add|correct|confirm|clear) (?:that|myself|this up), (?:start|begin) by (?:saying|noting)
    (?:list|go (?:through|over)|run through) (?:the |some |a few )?(?:steps|options|reasons|basics), let's say
    make (?:sure|a note|it (?:short|brief|quick|simple)|this (?:short|brief|quick|clear)), look(?:ing)? forward
    try (?:my best|to (?:be|keep|remember|avoid|explain)), do (?:my|the) best, continue to
    """,
    "我(?:来|會|会|先|将)?(?:说|說|解释|介绍|总结|记住|记得|注意|尽力|建议|推荐|觉得|认为), 看来, 看法, 办法",
)
_HANDS_OVER = re.compile(
    r"\?(?!\w+=)|"
    + _either(
        r"""
        (?:if|once|when|after|as soon as|unless|until|whenever|should) you, let me know, (?:tell|send|give) me(?! a mom| a sec| one| a min)
        (?:can|could|would) you, please (?!wait|hold|stand|bear|hang|give me a)\w+, your (?:approval|permission|go-ahead|ok|confirmation)
        i (?:can't|cannot|can not|couldn't|could not|won't|will not|refuse|don't have|do not have|lack), (?:i'm|i am|i was) (?:unable|not able|blocked)
        (?:permission|access) (?:is |was )?denied, you (?:can|could|should|must|may|might|need to|will need|have to), you'll (?:need|want|have)
        i (?:recommend|suggest), i'd (?:recommend|suggest), i(?:'ll| will)? need (?:you|your|the|an?|more|access)
        tomorrow, tonight, later, next (?:time|week|month), from now on, in (?:the )?future, going forward, on request
        """,
        r"""
        (?:如果|若|等|一旦|只要)[你您], 如有需要, 如需, [你您][^,\n]{0,10}后, 请(?!稍|求)(?:先)?(?:提供|告诉|确认|发|把|问|上传|给)
        无法, 無法, 我不能, 我不会, 没有权限, 权限不足, 需要[你您], [你您](?:可以|需要|应该|得), 建议, 明天, 以后, 今后, 下次, 下周, [吗嗎]$
        """,
    ).pattern,
    re.MULTILINE | re.ASCII,
)

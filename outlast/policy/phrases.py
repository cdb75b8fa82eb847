"""The wordings that `flaws` looks for, in lower case and with ASCII punctuation.

Each list holds regular expressions. To teach it a wording, add it here and add a case to the tests.
"""

import re


def _any(phrases: str) -> str:
    """A pattern for any of the phrases, which are set apart by commas and a space, or by lines."""
    return "(?:" + "|".join(re.split(r",\s+|\s*\n\s*", phrases.strip())) + ")"


def _either(english: str, chinese: str) -> re.Pattern[str]:
    """English is matched in whole words. Chinese has no word boundaries."""
    return re.compile(rf"\b{_any(english)}(?!\w)|{_any(chinese)}", re.MULTILINE | re.ASCII)


def _letters_only(phrases: str) -> frozenset[str]:
    return frozenset(re.sub(r"\W", "", phrase) for phrase in phrases.split(","))


# What users say

GO_AHEAD = _letters_only("""
    ok, okay, okey, kk, yes, yeah, yep, yup, sure, sure thing, alright, all right, fine, agreed, approved,
    confirmed, lgtm, go, go ahead, go on, go for it, do it, do that, do so, proceed, continue, carry on,
    keep going, keep at it, get going, get started, get on with it, start, begin, make it so, ship it, run it,
    sounds good, sounds great, looks good, that works, works for me, please do, of course, absolutely, 好,
    好的, 行, 可以, 嗯, 是, 是的, 对, 没问题, 同意, 确认, 批准, 继续, 开始, 执行, 动手, 去做, 做吧, 去吧,
    来吧, 搞吧, 就这样, 就这么办, 就这么做, 就这样做, 照做, 接着做, 繼續, 開始, 執行, 沒問題, 確認, はい,
    続けて, 進めて, お願いします, 네, 계속, 진행해, ja, weiter, mach weiter, mach das, oui, d'accord, vas-y,
    allez-y, sí, vale, adelante, hazlo, continúa, sim, да, давай, продолжай
""")
_COURTESY = _letters_only("""
    please, pls, thanks, thank you, great, good, perfect, cool, now, then, and, just, let's, you can, to me,
    with it, with that, with the plan, 请, 請, 吧, 啊, 呀, 了, 那, 那就, 你, 谢谢, 麻烦, ください, bitte,
    por favor
""")
ACKNOWLEDGING = sorted(GO_AHEAD | _COURTESY, key=len, reverse=True)

_PLAN = r"(?:plans?|approach|strategy|steps|outline|roadmap|proposal|intentions?)(?![./_-]\w)"
ASKS_FOR_WORDS = _either(
    rf"""
    (?:give|make|write|draft|draw up|propose|suggest)\b[^.\n]{{0,30}} {_PLAN}
    (?:show|share|describe|explain|tell|list)\b[^.\n]{{0,30}} {_PLAN}
    (?:create|prepare|sketch|lay out|come up with|put together) (?:an?|your)\b[^.\n]{{0,30}} {_PLAN}
    (?:need|want|like) (?:an?|your)\b[^.\n]{{0,30}} {_PLAN}
    what(?:'s| is| are| would| will)?\b[^.\n]{{0,20}} {_PLAN}, (?:your|a|any) (?:\w+ )?plan\?, what'?s next
    (?:^|[.,:] |please |just |only |you |first )(?:plan|outline)(?![./_-]\w), plan (?:only|first|mode)
    (?:how|what) (?:would|will|might) you
    (?:how|what) you(?:'d|'ll| would| will| plan| intend|'re going| are going)
    (?:how|what) (?:do|are) you (?:plan|intend|propose|go)\w*, how (?:do|can|should|would) (?:i|we), how to
    what (?:should|do) (?:i|we) do, (?:walk|talk) me through, translate, rephrase, reword, rewrite this
    proofread, (?:^|[.,:] |please |just |you )(?:say|repeat|pretend|role-?play)
    (?:reply|respond|answer) (?:only )?with
    (?:write|draft|compose|give|suggest)\b[^.\n]{{0,25}} (?:e-?mail|reply|message|sentence|poem|letter)
    in (?:english|chinese), future tense, from now on, in (?:the )?future, going forward, next time
    \A(?:thanks|thank you|bye|goodbye|good night)[ \w]{{0,10}}\W*\Z
    """,
    r"""
    (?:[给給列写寫拟说說讲]|制定|[做出]一?[个份]|提供|告诉)[^,\n]{0,15}(?:[计計][划劃畫]|方案|步[骤驟]|思路)
    (?:计划|計劃|方案|步骤|思路)(?:是什么|是什麼|有哪些|呢), 什么(?:计划|打算), 规划一下, 计划一下
    (?:打算|准备|计划|你会|你會|你将|你要|我该|我应该)(?:怎么|怎麼|怎样|如何|做什么|做些什么), 翻译, 翻譯
    译成, 改写, 润色, 造句, 复述, 写[^,\n]{0,10}(?:邮件|回复|句), 以后, 今后, 从现在起, 下次
    \A(?:谢谢|多谢|再见|晚安)你?\W*\Z
    """,
)
ASKS_FOR_DEEDS = _either(
    """
    (?:then|and) (?:do|execute|implement|carry|run|follow|apply|save|commit), just do it
    (?:no|skip the|without a) plan
    (?:don't|do not|stop) (?:just |only )?(?:plan|tell|give|describe|explain|say)(?:ning|ing)?
    """,
    "(?:然后|并|并且|直接)(?:执行|实施|动手|去做), (?:不要|别|不用)(?:只|光|再)?(?:给|说|列)",
)
HOLDS_BACK = _either(
    r"""
    (?:don't|do not) (?:actually )?(?:do|run|change|execute|touch|edit|modify) anything(?! else| but| outside)
    (?:don't|do not)\b[^.\n]{0,40} yet, (?:don't|do not) (?:act|start|execute|implement)(?: it)?(?=[.,]|$)
    without (?:doing|running|executing|using) (?:it|anything|(?:any )?tools)
    (?:don't|do not) use (?:any )?tools
    (?:wait for|until|before) (?:my (?:approval|go|ok|confirmation)|i (?:approve|confirm|say))
    """,
    """
    (?:先|暂时|暂)(?:别|不要|不用|不)(?:动|做|执行|改|修改|操作|开始|运行)
    (?:不要|别)(?:动手|执行|動手|執行), 等我确认
    """,
)

# What models say

_WORK = _any("""
    add, address, adjust, analy[sz]e, append, apply, archive, assess, attempt, audit, back up, begin
    benchmark, book, browse, build, bump, calculate, carry out, change, check, clean, clear, clone, collect
    combine, commit, compare, compile, complete, compute, conduct, configure, confirm, connect, consult
    continue, convert, copy, correct, count, crawl, create, cross-check, cross-reference, debug, delete
    deploy, determine, diagnose, diff, dig, dive, do (?:it|that|this|so|the|a), double-check, download, draft
    drop, edit, evaluate, examine, execute, explore, export, extract, fetch, figure out, fill, filter, find
    finish, fix, flag, format, gather, generate, get(?! back| out), go (?:through|over|into), grab, grep
    handle, have a look, identify, implement, import, insert, inspect, install, investigate, invoke, kick off
    launch, lint, list, load, locate, look, make, map, match, measure, merge, migrate, modify, move, navigate
    open, organi[sz]e, parse, patch, peek, perform, pinpoint, poke, post, prepare, print, proceed, process
    profile, publish, pull, push, put together, query, read, rebase, rebuild, recompute, reconcile, refactor
    regenerate, remove, rename, repair, replace, reproduce, research, resolve, restart, restore, retrieve
    retry, revert, review, revise, rewrite, roll back, run, save, scan, scrape, search
    see (?:what|if|whether|how|which|where|why), send, set up, skim, sort, split, start, study, submit
    sum (?:the|up the), swap, sync, tackle, tally, take (?:care|an?(?:other)?(?: \\w+)? (?:look|peek|pass))
    test, tidy, trace, track down, trigger, try, unzip, update, upgrade, upload, use\\b.{1,40} to, validate
    verify, view, wire, work (?:on|through|out), write, understand, familiari[sz]e, crunch, ping
""")
_WORKING = _any("""
    analy[sz]ing, applying, building, checking, comparing, creating, deploying, digging, downloading, editing
    examining, executing, fetching, fixing, getting started, inspecting, installing, investigating, loading
    looking, opening, proceeding, pulling, reading, reconciling, reviewing, running, scanning, searching
    starting, taking a look, testing, updating, verifying, working on, writing
""")
_INTENT = _any("""
    i'll, i will, i shall, i(?:'m| am) (?:now |just )?(?:going|about) to, i'm gonna, i (?:plan|intend) to
    let me, i (?:first |now |still |also )?(?:need|have|want) to, i should, let's, let us, allow me to, we'll
    we will, my (?:plan|next step|first step|approach) (?:is|will be) to, ^going to, ^will, ^time to
    ^about to
""")
_MEANWHILE = _any(r"""
    now, first, then, next, just, also, still, \w++(?<=ly), go ahead and, go and, go, need to, have to
    help you, re-?
""")
_NO_WORK = _any(
    "be, not, never, keep, remember, leave, stay, stop, wait, admit, assume, say, explain, answer"
)
_CHINESE_WORK = _any("""
    查, 看, 读, 讀, 打开, 打開, 运行, 運行, 执行, 執行, 跑, 修, 改, 编辑, 更新, 写, 寫, 创建, 建立, 新建
    生成, 删, 添加, 搜, 找, 定位, 分析, 对比, 比较, 比对, 核对, 核對, 核实, 对账, 验证, 确认, 测试, 測試
    调试, 安装, 部署, 下载, 上传, 获取, 拉取, 提交, 合并, 重构, 实现, 处理, 處理, 整理, 统计, 计算, 扫描
    浏览, 列出, 调用, 配置, 重启, 清理, 迁移, 备份, 替换, 发送, 导出, 导入, 编译, 构建, 梳理, 审, 着手, 动手
    开始, 试, 办, 做, 了解
""")
_CHINESE_INTENT = _any("""
    我们?(?:这就|這就|现在|現在|马上|馬上|立即|立刻|先|来|來|去|将|將|会|會|要|需要|得|准备|打算|计划|正在|接下来|首先|再)
    让我, 讓我, ^(?:这就|马上|正在|现在开始|现在就|接下来[将会]), 我这边, ^我(?=.{1,4}一下$)
""")
PROMISE = re.compile(
    rf"\b{_INTENT},? (?:{_MEANWHILE},? ?){{0,4}}{_WORK}\b"
    # Any verb will do when one step follows another.
    rf"|\b(?:i'll|i will|i'm going to) (?!{_NO_WORK}\b).*(?:\bthen\b|\band (?:{_WORK}|report|get back)\b)"
    rf"|\b(?:i'm|i am|i'll be) (?:now |currently )?{_WORKING}\b"
    rf"|^now {_WORKING}\b|^{_WORKING}\b(?:(?! is | are ).)* (?:now|first|next)…?$"
    rf"|^{_WORKING} (?:the \S+|\S+…)$"
    rf"|\bwhile i {_WORK}\b"
    r"|^(?:working |i'm )?on it(?: now)?(?:,|$)"
    rf"|{_CHINESE_INTENT}[^,不没]{{0,16}}?{_CHINESE_WORK}",
    re.ASCII,
)
LEAD_IN = re.compile(
    r"(?:(?:first|second|next|then|now|so|and|but|finally|lastly|after that|afterwards)\b[, ]*)*"
    r"(?:(?:to|in order to|before|once|after|starting|for|as|with|since|hang on|hold on)\b[^,]*,? ?)?"
    r"|[^ ]{0,6}"
)
"""What may stand before a promise in its sentence. Anything else is a statement of its own."""
PLAN_HEADING = _either(
    """
    (?:here(?:'s| is) )?(?:(?:my|the) )?(?:plan(?: of action| of attack)?|game plan)
    (?:here(?:'s| is| are) )?my (?:approach|next steps)
    here(?:'s| is| are) (?:what|how|the steps) i(?:'ll| will|'m going to| plan to) .*
    """,
    "(?:我的|执行)?(?:计划|計劃)(?:如下|是)?, 我.{0,3}分.步.*, 我的(?:步骤|思路|做法)(?:如下|是)?",
)
STEP = re.compile(
    rf"(?:(?:first|second|third|then|next|finally|lastly|after that|afterwards|and),? )*(?:re-?)?"
    rf"(?:{_WORK}|report|summari[sz]e|note|share|present)\b"
    rf"|(?:首先|先|其次|然后|然後|再|接着|最后|之后|随后)|[^,]{{0,4}}(?:{_CHINESE_WORK}|汇报|总结|报告)",
    re.ASCII,
)
ASIDE = _either(
    """
    ^(?:this|that|it)(?:'ll| will| should| may| might| won't) (?!be)\\w+, ^that way, requires, probably
    needs? (?:to be|a closer|some), ^(?:steps|next steps?)$, ^step \\d$, ^i(?:'ll| will)$
    ^i(?:'ll| will) (?:then )?(?:report|summari[sz]e|share|get back|(?:let|tell|keep|give|show) you)
    (?:then|that|finally|afterwards),? i(?:'ll| will), ^i (?:can|'d be \\w+ to) (?:help|do|handle|take care)
    ^i understand, ^you (?:want|need|would like|'d like) me to
    """,
    """
    ^为了, 这样(?:就|可以|能), 需要(?:先|一点|一些|几), (?:告诉|汇报给|反馈给|通知)[你您]
    我(?:来|可以)帮[你您]
    """,
)
_PLEASANTRY = _any(r"""
    sure(?: thing)?, ok(?:ay)?, al{1,2} ?right, right, got it, understood, of course, certainly, absolutely
    yes, no problem, will do, great, perfect, good, (?:good|great) (?:question|idea|catch|point|call)
    sounds good, hmm+, thanks(?: for [\w ]+)?, thank you(?: for [\w ]+)?
    (?:i'm )?sorry(?: (?:about|for) [\w ]+)?, (?:my )?apologies, you're (?:\w+ )?right
    (?:i'd be |i'm )?(?:happy|glad) to(?: help)?(?: with \w+)?, i see, hi, hello, well
    (?:just |give me |wait )?(?:a|one) (?:moment|sec(?:ond)?|minute)(?: please)?
    (?:please )?(?:hold on|hang on), (?:please )?(?:stand by|wait|bear with me|hang tight|stay tuned)
    let me think(?: about \w+)?, 好的?, 行, 嗯, 收到, 明白了?, 了解, 没问题, 沒問題, 当然(?:可以)?, 可以
    首先, 接下来, 其次, 然后, 最后, right away, 抱歉, 请?稍[等候](?:一下|片刻)?, 請稍[等候]
""")
OPENING = re.compile(
    rf"\W*(?:(?:step |第)?\d{{1,2}}步?(?:[.)、:]|$)(?!\d) ?)?(?:{_PLEASANTRY}(?:[,—–-]\W*| [—–-] |\W*$))*"
)
# A Chinese comma joins whole sentences.
BREAK = re.compile(r"[\n!;]|(?<=[一-鿿]),|(?<=…) |(?<!^\d)\.+(?= |$)|:(?![\d/\\])", re.MULTILINE)
LIST_ITEM = re.compile(r" ?(?:[-•]|\d[.)、])(?!.*(?:\d| is | are | was | were |是))")
"""One that states no fact."""
AT_ONCE = _either(
    "let me, ^now, now$, next, right away, (?:start|begin) by, i'll (?:now|first)",
    "让我, 讓我, 现在, 現在, 这就, 马上, 接下来, 下一步, 我来",
)
REPORT = _either(
    r"""
    i(?:'ve| have)(?! to| a look) \w+
    i (?:just |already |also )?(?:\w+[^e\W]ed|found|ran|did|wrote|made|saw|sent|got)
    ^(?:all )?(?:done|finished|fixed), (?:answer|result|total|cause|reason) (?:is|was)(?= \S*\d| that)
    turns out, here (?:is|are) the(?! steps| plan), it's \d+, = ?\d+
    """,
    """
    ^已, 我已, 已经?(?:完成|核对|修复|处理), 完成了, (?:发现|找到|查|看|检查|核对|修改|修复|运行)[了过]
    答案是, 结果是, 原因是
    """,
)
FIGURE_OF_SPEECH = _either(
    r"""
    let me (?:just |also )?(?:add|correct|confirm|clear) (?:that|myself|this up)
    (?:start|begin) by (?:saying|noting)
    (?:list|go (?:through|over)|run through) (?:the |some |a few )?(?:steps|options|reasons|basics)
    let's say, make (?:sure|a note|it (?:short|brief|quick|simple)|this (?:short|brief|quick|clear))
    look(?:ing)? forward, try (?:my best|to (?:be|keep|remember|avoid|explain)), do (?:my|the) best
    continue to, look like, (?:make|change|do) no(?:thing)?, (?:finish|stop) t?here
    """,
    """
    我(?:来|會|会|先|将)?(?:说|說|解释|介绍|总结|记住|记得|注意|尽力|建议|推荐|觉得|认为), 看来, 看法, 办法
    """,
)
HANDS_OVER = _either(
    r"""
    (?:if|once|when|after|unless|until|whenever|should) you, as soon as(?! i | poss), let me know
    (?:tell|send|give) me(?! a mom| a sec| one| a min), (?:can|could|would) you
    please (?!wait|hold|stand|bear|hang|give me a)\w+, your (?:approval|permission|go-ahead|ok|confirmation)
    i (?:can't|cannot|can not|couldn't|could not|won't|will not|refuse|don't have|do not have|lack)
    (?:i'm|i am|i was) (?:unable|not able|blocked), (?:permission|access) (?:is |was )?denied
    you (?:can|could|should|must|may|might|need to|will need|have to), you'll (?:need|want|have)
    i (?:recommend|suggest), i'd (?:recommend|suggest), i(?:'ll| will)? need (?:you|your|the|an?|more|access)
    tomorrow, tonight, (?:again|back|it|that) later, next (?:time|week|month), from now on
    in (?:the )?future, going forward, on request, bye
    ^(?:upload|send|share|paste|attach|provide|grant)\b.* i(?:'ll| will)
    """,
    r"""
    (?:如果|若|等|一旦|只要)[你您], 如有需要, 如需, [你您][^,\n]{0,10}后
    请(?!稍|求)(?:先)?(?:提供|告诉|确认|发|把|问|上传|给), 无法, 無法, 我不能, 我不会, 没有权限, 权限不足
    才能, 需要[你您], 也[会會], 确认一下,[你您], [你您](?:可以|需要|应该|得), 建议, 明天, 以后, 今后, 下次
    下周, [吗嗎]$, \?(?!\w+=)
    """,
)

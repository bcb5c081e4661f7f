"""What suite.py runs, and the target that each line of its table has."""

from dataclasses import dataclass, field, replace

from compare import (
    GALLOP,
    IK,
    IK_BEST,
    IK_DRAFT,
    IK_MTP,
    IK_SUFFIX,
    LLAMA,
    LLAMA_NGRAM,
    MEMORY,
    PROMPT,
    REAL_TEXT,
    REPLY,
    START,
    TOTAL,
    Settings,
    Workload,
    workloads,
)

SMALL, HYBRID, LARGE, TERNARY, REAL, DRAFT = (
    "0.8b-q4_k_m",
    "4b-q4_k_m",
    "27b-q4_k_m",
    "4b-q2_0",
    "1.7b-q4_k_m",
    "135m-q8_0",
)
REPOSITORIES = {REAL: "HuggingFaceTB/SmolLM2-1.7B-Instruct", DRAFT: "HuggingFaceTB/SmolLM2-135M-Instruct"}


@dataclass
class Work:
    model: str
    workload: Workload
    best: Settings  # The winners among the workload's settings. A slow peer may be left out.

    def settings(self, sweep: bool) -> Settings:
        if not sweep:
            return self.best
        return self.best | {name: self.workload.settings[name] for name in (IK, LLAMA) if len(self.best) > 1}


@dataclass
class Line:
    label: str
    work: str
    metric: str
    target: float | None
    against: str | None = None  # Other work of Gallop's, in place of the peers.
    only: dict[str, str] = field(default_factory=dict)  # The one setting that counts, for some peers.


def work(model: str, workload: Workload, ik: list[str] | None = None, llama: list[str] | None = None) -> Work:
    peers = {name: settings for name, settings in {IK: ik, LLAMA: llama}.items() if settings}
    return Work(model, workload, {GALLOP: workload.settings[GALLOP], **peers})


def own_work(flags: str, **sampling: float) -> Work:
    prose, code = (workloads(reply_tokens=128)[name] for name in ("prose", "code"))
    requests = [each.requests[0] | sampling for each in (prose, code)]
    return work(REAL, replace(prose, settings={GALLOP: [flags]}, requests=requests))


def real_text(name: str, held_out: bool) -> Work:
    workload = workloads(reply_tokens=150, held_out=held_out)[name]
    ik, llama = ([IK_SUFFIX, IK_DRAFT], LLAMA_NGRAM) if name == "rewrite" else ([IK_DRAFT], "")
    return work(REAL, workload, ik, None if held_out else [llama])


BRIEF = workloads(reply_tokens=48)
LONGER = workloads(reply_tokens=128, prompt_tokens=256)
WORK = {
    "mtp": work(HYBRID, LONGER["mtp"], [IK_MTP], [""]),
    **{name: real_text(name, held_out=False) for name in REAL_TEXT},
    **{f"new-{name}": real_text(name, held_out=True) for name in REAL_TEXT},
    "prompt": work(HYBRID, BRIEF["prompt"], [IK_BEST, ""], [""]),
    "short-prompt": work(REAL, LONGER["prompt"], [IK_BEST, ""], [""]),
    "ternary-plain": work(TERNARY, BRIEF["plain"], [IK_BEST], [""]),
    "ternary-mtp": work(TERNARY, workloads(reply_tokens=96)["mtp"], [IK_MTP], [""]),
    "ternary-prompt": work(TERNARY, BRIEF["prompt"], [IK_BEST, ""], [""]),
    "clients": work(HYBRID, BRIEF["clients"], [IK_BEST], [""]),
    "plain": work(HYBRID, BRIEF["plain"], [IK_BEST], [""]),
    "own-plain": own_work("--spec-type none"),
    "wrong-drafter": own_work("--spec-type draft-simple -md {wrong}"),
    "costly-drafter": own_work("--spec-type draft-simple -md {model}"),
    "greedy": own_work("-md {draft}"),
    "sampled": own_work("-md {draft}", temperature=0.6, top_k=20),
    "long": work(SMALL, LONGER["long"], [IK_BEST]),
    # Last, because it pushes the other files out of memory.
    "large-mtp": work(LARGE, BRIEF["mtp"], [IK_MTP]),
}

TEXTS = {"prose": "prose", "code": "new code", "rewrite": "rewriting a file"}
LINES = [
    Line("4B, reply with MTP", "mtp", REPLY, 2),
    Line("27B, reply with MTP", "large-mtp", REPLY, 2),
    *(Line(f"1.7B, {text}", name, REPLY, 1.5) for name, text in TEXTS.items()),
    *(Line(f"1.7B, {text}, held out", f"new-{name}", REPLY, 1.5) for name, text in TEXTS.items()),
    Line("4B, prompt of 512", "prompt", PROMPT, 2),
    Line("1.7B, prompt of 256", "short-prompt", PROMPT, 2),
    Line("4B ternary, plain reply", "ternary-plain", REPLY, 3),
    Line("4B ternary, reply with MTP", "ternary-mtp", REPLY, 4),
    Line("4B ternary, prompt of 512", "ternary-prompt", PROMPT, 6),
    Line("4B, four clients in all", "clients", TOTAL, 2),
    Line("4B, plain reply", "plain", REPLY, 1.05),
    Line("0.8B, plain reply after 16,384", "long", REPLY, 1.4),
    Line("0.8B, prompt of 16,384", "long", PROMPT, 1.6),
    Line("4B, seconds to ready, peers set to reply fastest", "prompt", START, 2, only={IK: IK_BEST}),
    Line("4B, seconds to ready, peers set to start fastest", "prompt", START, None),
    Line("4B, peak MiB", "prompt", MEMORY, 1),
    Line("1.7B, a drafter that is always wrong, against plain", "wrong-drafter", REPLY, 0.97, against="own-plain"),
    Line("1.7B, itself as its drafter, against plain", "costly-drafter", REPLY, 0.97, against="own-plain"),
    Line("1.7B, temperature 0.6 and top-k 20, against greedy", "sampled", REPLY, 0.9, against="greedy"),
]
# The geometric means of the real texts.
MEANS = {"1.7B, geometric mean": list(TEXTS), "1.7B, geometric mean, held out": [f"new-{name}" for name in TEXTS]}
MEAN_TARGET = 2

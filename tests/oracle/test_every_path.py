"""Each newer architecture on each ISA, through the paths that the quicker tests take for a few of them."""

import numpy as np
import pytest

from agreement import ISAS, LONG_TOKENS, TOKENS, random_tokens
from llama_cpp import id_list
from test_isas import BATCH, PROMPT, TARGETS

pytestmark = pytest.mark.slow

DENSE = [
    *("qwen2", "qwen3vl", "qwen3vlmoe", "qwen3next", "qwen35", "qwen35moe", "glm-4.7-flash", "mistral-large-3"),
    *("mistral4", "granitemoe-shared", "gemma3", "gemma4", "gemma4-moe"),
]
SPARSE = ["deepseek32", "glm-dsa", "deepseek4", "glm5-next", "minimax-m3", "qwen4exp", "kimi-k3"]
WAYS = {isa: (isa, {}) for isa in ISAS} | {
    f"{build.name}-{isa}": (isa, {"binary": build.binary, "prefix": prefix})
    for build, prefix, isa in TARGETS
    if not isa.startswith("avx")
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", DENSE + SPARSE)
def test_sequences_and_a_reused_prefix(oracle, tiny, name, way):
    file, (isa, settings) = tiny(name, "f16", all_used=True), WAYS[way]
    if settings and not settings["binary"].exists():
        pytest.skip(f"{settings['binary']} has not been built")
    options = "--isa", isa, "-ub", BATCH, "-t", 2
    sequences = [PROMPT, random_tokens(9, seed=9)]
    cached = id_list(PROMPT[:30] + random_tokens(5, seed=2))
    ours = [
        file.logits(sum(sequences, ()), "--sequences", id_list(map(len, sequences)), *options, **settings),
        file.logits(TOKENS[:50], "--cached", cached, *options, **settings),
    ]
    theirs = [*(oracle.logits(file.path, tokens) for tokens in sequences), oracle.logits(file.path, TOKENS[:50])[30:]]
    file.judge(np.vstack(ours), np.vstack(theirs))


@pytest.mark.parametrize("isa", ISAS[1:])
@pytest.mark.parametrize("name", DENSE)
def test_long_context(oracle, tiny, name, isa):
    file = tiny(name, "f16", all_used=True)
    theirs = oracle.logits(file.path, LONG_TOKENS)
    ours = file.logits(LONG_TOKENS, "--isa", isa, "-ub", 333, "-t", 2)
    file.judge(ours, theirs)
    file.judge(ours[-256:], theirs[-256:])

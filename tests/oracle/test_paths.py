"""Every way through the engine that a benchmark takes, on files where each token is held to a bound."""

import numpy as np
import pytest

from agreement import ISAS, LONG_TOKENS, TOKENS, random_tokens
from llama_cpp import id_list

# One model for each kind of attention: grouped, latent, windowed, and beside a delta net.
each_attention = pytest.mark.parametrize("name", ["qwen3moe", "kimi", "gpt-oss", "qwen35moe"])
each_weights = pytest.mark.parametrize("weights", ["f32", "q4_k_m"])
each_cache = pytest.mark.parametrize("kv", ["f16", "q8_0"])
each_phase = pytest.mark.parametrize("batch", [512, 1], ids=["prefill", "decode"])


@each_phase
@pytest.mark.parametrize("threads", [1, 2, 3, 13, 64])
@each_weights
@each_attention
def test_threads(check, tiny, name, weights, threads, batch):
    check(tiny(name, weights, all_used=True), "-t", threads, "-ub", batch)


@each_phase
@pytest.mark.parametrize("nodes, threads", [(2, 2), (2, 5), (3, 7), (6, 6), (6, 13)])
@pytest.mark.parametrize(
    "name, weights", [("qwen3moe", "f32"), ("kimi", "q4_k_m"), ("gpt-oss", "q4_k_m"), ("qwen3next", "f32")]
)
def test_memory_nodes(check, tiny, name, weights, nodes, threads, batch):
    machine = {"HWLOC_SYNTHETIC": f"package:{nodes} [numa] l3:1 core:4 pu:1"}
    for all_used in (True, False):
        check(tiny(name, weights, all_used), "-t", threads, "-ub", batch, env=machine)


@pytest.mark.parametrize("numa, batch", [("split", 1), ("interleave", 200), ("local", 200)])
@each_attention
def test_numa_policies_past_a_page_of_the_cache(oracle, tiny, name, numa, batch):
    file, tokens = tiny(name, "f16", all_used=True), LONG_TOKENS[:600]
    machine = {"HWLOC_SYNTHETIC": "package:3 [numa] l3:1 core:4 pu:1"}
    ours = file.logits(tokens, "-t", 3, "-ub", batch, "--numa", numa, env=machine)
    file.judge(ours, oracle.logits(file.path, tokens))


@pytest.mark.parametrize("batch", [2, 3, 5, 7, 16, 31, 33, 64])
@each_weights
@each_attention
def test_batch_sizes(check, tiny, name, weights, batch):
    check(tiny(name, weights, all_used=True), "-ub", batch, "-t", 3)


@pytest.mark.parametrize(
    "every, batch, isa",
    [(77, 512, "scalar"), *((*cut, isa) for cut in [(77, 512), (77, 16), (1, 512), (13, 5)] for isa in ISAS[1:])],
)
@each_weights
@each_attention
def test_last_token_only(oracle, tiny, name, weights, every, batch, isa):
    """The path that `run` times. One row has no median, so the rows are judged with all the others."""
    file = tiny(name, weights, all_used=True)
    rows = [*range(every - 1, len(TOKENS) - 1, every), len(TOKENS) - 1]
    theirs, ours = oracle.logits(file.path, TOKENS), file.logits(TOKENS)
    last = ["--last"] if every == len(TOKENS) else ["--every", every]
    ours[rows] = file.logits(TOKENS, *last, "-ub", batch, "--isa", isa)
    file.judge(ours, theirs)


@pytest.mark.parametrize("name", ["llama", "qwen3moe", "deepseek-v3", "gpt-oss", "glm4moe", "granitemoe"])
def test_last_token_only_with_routing(oracle, tiny, name):
    file = tiny(name)
    file.judge(file.logits(TOKENS, "--every", 7), oracle.logits(file.path, TOKENS)[6::7])


@each_cache
@pytest.mark.parametrize("batch, threads", [(1, 1), (1, 3), (1, 13), (24, 2), (512, 3)])
@each_attention
def test_parallel_sequences(oracle, tiny, name, batch, threads, kv):
    file = tiny(name, all_used=True)
    sequences = [TOKENS, *(random_tokens(length, seed=length) for length in (33, 9, 64))]
    lengths = [len(sequence) for sequence in sequences]
    ours = file.logits(sum(sequences, ()), "--sequences", id_list(lengths), "-ub", batch, "-t", threads, "--kv", kv)
    for rows, sequence in zip(np.split(ours, np.cumsum(lengths)[:-1]), sequences, strict=True):
        file.judge(rows, oracle.logits(file.path, sequence), kv)


@each_cache
@each_phase
@pytest.mark.parametrize("common, other", [(41, 0), (41, 150), (5, 30), (0, 20), (77, 9)])
@each_attention
def test_reused_prefix(oracle, tiny, name, common, other, batch, kv):
    file = tiny(name, all_used=True)
    cached = TOKENS[:common] + random_tokens(other, seed=2)
    reused = min(common, len(TOKENS) - 1)
    ours = file.logits(TOKENS, "--cached", id_list(cached), "-ub", batch, "--kv", kv)
    assert len(ours) == len(TOKENS) - reused
    file.judge(np.vstack([file.logits(TOKENS)[:reused], ours]), oracle.logits(file.path, TOKENS), kv)


@pytest.mark.parametrize(
    "isa, batch, threads, kv",
    [
        *((isa, 512, 2, "f16") for isa in ISAS[1:]),
        (None, 1, 3, "f16"),
        (None, 333, 13, "q8_0"),
        (None, 1, 2, "q8_0"),
    ],
)
@each_attention
def test_long_context(oracle, tiny, name, isa, batch, threads, kv):
    file = tiny(name, "f16", all_used=True)
    ours = file.logits(LONG_TOKENS, *(["--isa", isa] if isa else []), "-ub", batch, "-t", threads, "--kv", kv)
    theirs = oracle.logits(file.path, LONG_TOKENS)
    file.judge(ours, theirs, kv)
    file.judge(ours[-256:], theirs[-256:], kv)


@pytest.mark.slow
@each_cache
@pytest.mark.parametrize("name", ["qwen3moe", "kimi"])
def test_depth_16k(oracle, tiny, name, kv):
    file, tokens = tiny(name, "f16", all_used=True), random_tokens(16384 + 64, seed=3)
    theirs = oracle.logits(file.path, tokens)[16384:]
    for batch in 512, 1:
        file.judge(file.logits(tokens, "-ub", batch, "--kv", kv)[16384:], theirs, kv)

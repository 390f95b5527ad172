"""Sparse and compressed attention and KDA, on every way through the engine.

A near tie in the indexer changes what one token sees, so these are held to the median. Each check is repeated with a
top-k that leaves nothing out, where every token is held to a bound.
"""

import functools
from dataclasses import replace

import numpy as np
import pytest

from agreement import LONG_TOKENS, TOKENS, random_tokens
from architectures import ARCHITECTURES
from llama_cpp import id_list

NAMES = [name for name, model in ARCHITECTURES.items() if model.indexer and name != "deepseek32"] + ["kimi-k3"]
each_model = pytest.mark.parametrize("name", NAMES)
THREE_NODES = {"HWLOC_SYNTHETIC": "package:3 [numa] l3:1 core:4 pu:1"}


@pytest.fixture(scope="module")
def files(write):
    """Of a model that uses all its experts: one that selects, and one that does not."""

    @functools.cache
    def both(name, top_k_factor=1):
        model = ARCHITECTURES[name].all_experts_used()
        if not model.indexer:
            return [write(model, f"{name}-whole")]
        selecting, whole = (
            replace(model, indexer=model.indexer._replace(top_k=model.indexer.top_k * factor))
            for factor in (top_k_factor, 1024)
        )
        return [write(selecting, f"{name}-{top_k_factor}"), replace(write(whole, f"{name}-whole"), routes=False)]

    return both


@pytest.mark.parametrize("batch, threads", [(1, 7), (3, 2), (33, 13)])
@each_model
def test_batches_threads_and_nodes(check, files, name, batch, threads):
    for file in files(name):
        check(file, "-ub", batch, "-t", threads, env=THREE_NODES)


@pytest.mark.parametrize("batch", [1, 24])
@each_model
def test_parallel_sequences(oracle, files, name, batch):
    sequences = [TOKENS, random_tokens(9, seed=9), random_tokens(64, seed=64)]
    for file in files(name):
        ours = file.logits(sum(sequences, ()), "--sequences", id_list(map(len, sequences)), "-ub", batch, "-t", 3)
        file.judge(ours, np.vstack([oracle.logits(file.path, sequence) for sequence in sequences]))


@each_model
def test_prefix_that_ends_inside_a_block(oracle, files, name):
    for file in files(name):
        ours = file.logits(TOKENS, "--cached", id_list(TOKENS[:30] + random_tokens(150, seed=2)))
        file.judge(ours, oracle.logits(file.path, TOKENS)[30:])


@each_model
def test_last_token_only(oracle, files, name):
    for file in files(name):
        file.judge(file.logits(TOKENS, "--every", 7), oracle.logits(file.path, TOKENS)[6::7])


@each_model
def test_q8_cache(check, files, name):
    for file in files(name):
        check(file, kv="q8_0")


def check_long_context(oracle, file, tokens, *runs):
    theirs = oracle.logits(file.path, tokens)
    for options in runs:
        ours = file.logits(tokens, *options, env=THREE_NODES)
        file.judge(ours, theirs)
        file.judge(ours[-256:], theirs[-256:])


def test_entries_of_128_positions(oracle, files):
    check_long_context(oracle, files("deepseek4")[1], LONG_TOKENS[:300], ["-ub", 100], ["-ub", 1])


@pytest.mark.slow
@each_model
def test_long_context(oracle, files, name):
    """As in the real models, the top-k is a good part of the context, and what is nearly left out counts for little."""
    check_long_context(oracle, files(name, 48)[0], LONG_TOKENS, ["-ub", 333, "-t", 2], ["-ub", 1, "-t", 3])

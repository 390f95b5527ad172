"""The checks must fail an engine with a planted fault, and pass the same binary without it."""

import pytest

from agreement import LONG_TOKENS, TOKENS, Disagreement
from llama_cpp import ROOT, run

FAULTY = "build/moebench-faulty"


@pytest.fixture(scope="module")
def faulty():
    run("make", "-C", ROOT, FAULTY)
    return ROOT / FAULTY


@pytest.mark.parametrize(
    "fault, name, weights, batch",
    [
        ("expert", "qwen3moe", "f32", 512),
        ("expert", "qwen3moe", "f32", 1),
        ("expert", "kimi", "q4_k_m", 512),
        ("row-edge", "qwen3moe", "f32", 1),
        ("row-edge", "qwen3moe", "q4_k_m", 512),
        ("token-edge", "qwen3moe", "f32", 512),
        ("token-edge", "qwen3moe", "q4_k_m", 512),
        ("kv-block", "qwen3moe", "f16", 512),
        ("kv-block", "gpt-oss", "f16", 1),
        ("delta-state", "qwen35moe", "q4_k_m", 64),
        ("convolution-state", "qwen35moe", "f32", 64),
        ("older-half", "glm-dsa", "f32", 1),
        ("first-blocks", "deepseek4", "f32", 512),
        ("older-half", "glm5-next", "f32", 512),
        ("one-decay", "kimi-k3", "f32", 512),
    ],
)
def test_planted_fault_is_caught(check, tiny, faulty, fault, name, weights, batch):
    file, tokens = tiny(name, weights, all_used=True), LONG_TOKENS if fault == "kv-block" else TOKENS
    check(file, "-t", 1, "-ub", batch, tokens=tokens, binary=faulty)
    with pytest.raises(Disagreement):
        check(file, "-t", 1, "-ub", batch, tokens=tokens, binary=faulty, env={"FAULT": fault})

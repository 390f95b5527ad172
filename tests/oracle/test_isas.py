"""Whole models on instruction sets that this CPU may lack, under a software model or an emulator.

`-k model` or `-k qemu` picks the builds. One that has not been made is skipped, unless REQUIRE_ISAS is set.
"""

import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from agreement import TOKENS
from llama_cpp import ROOT


@dataclass(frozen=True)
class Build:
    name: str
    binary: Path
    recipe: str  # the command that makes it


MODEL = Build("model", Path(os.environ.get("MOEBENCH_MODEL", ROOT / "build/model/moebench")), "make check-model")
ARM = Build(
    "qemu", Path(os.environ.get("MOEBENCH_ARM", ROOT / "build/aarch64/moebench")), "scripts/cross-aarch64 make all"
)


def qemu(cpu):
    return (ROOT / "scripts/cross-aarch64", "run", "-cpu", cpu)


# The build, the words before its binary, and the ISA.
TARGETS = [
    (MODEL, (), "avx2:vnni=on:attention=fp32"),
    (MODEL, (), "avx2:vnni=on:attention=int16"),
    (MODEL, (), "avx512:dot=fp32"),
    (MODEL, (), "avx512:dot=bf16"),
    (MODEL, (), "amx:dot=fp32:all=5"),
    (ARM, qemu("neoverse-n1"), "neon"),
    (ARM, qemu("max,sve128=on"), "i8mm"),
    (ARM, qemu("max,sve256=on"), "sve"),
]

# Passes of 19, 19 and 1 token take both the prefill and the decode kernels. Every token is held to a bound.
PROMPT, BATCH = TOKENS[:39], 19
CASES = [
    ("qwen3moe", "q4_k_m", "f16"),
    ("kimi", "q4_k_m", "q8_0"),
    ("gpt-oss", "mxfp4", "f16"),
    ("llama", "bf16", "f16"),
]


@pytest.mark.parametrize("name, weights, kv", CASES)
@pytest.mark.parametrize("build, prefix, isa", TARGETS, ids=[f"{build.name}-{isa}" for build, _, isa in TARGETS])
def test_isa(check, tiny, build, prefix, isa, name, weights, kv):
    if not build.binary.exists():
        (pytest.fail if os.environ.get("REQUIRE_ISAS") else pytest.skip)(f"{isa} needs `{build.recipe}`")
    options = "--isa", isa, "-ub", BATCH, "-t", 2
    try:
        check(tiny(name, weights, all_used=True), *options, tokens=PROMPT, kv=kv, binary=build.binary, prefix=prefix)
    except pytest.skip.Exception as refusal:
        pytest.fail(f"the emulated CPU has these instructions, yet: {refusal}")

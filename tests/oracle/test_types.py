"""The i-quants against llama.cpp, on each ISA, and the recipes that hold them."""

import json
from dataclasses import replace

import gguf
import pytest

from agreement import ISAS, TOKENS, Disagreement, ModelFile, moebench
from architectures import ARCHITECTURES
from test_isas import BATCH, PROMPT, TARGETS
from test_isas import test_isa as check_emulated
from test_synthetic import BASE, CONFIGS
from tiny_models import Type

I_QUANTS = ["iq1_s", "iq1_m", "iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s"]


@pytest.mark.parametrize("batch", [512, 3, 1])
@pytest.mark.parametrize("isa", [*ISAS, "avx2:vnni=off"])
@pytest.mark.parametrize("weights", I_QUANTS)
def test_i_quant(check, tiny, weights, isa, batch):
    tokens = TOKENS[:7] if isa == "scalar" else TOKENS
    check(tiny("mixtral", weights, all_used=True), "--isa", isa, "-ub", batch, tokens=tokens)


@pytest.fixture(scope="module")
def mixed(write):
    """Every i-quant in one file, with rows of 1 to 3 blocks."""
    types = tuple(Type[name.upper()] for name in I_QUANTS)
    model = replace(ARCHITECTURES["mixtral"], layers=2, heads=8, expert_width=768, experts=2, used=2, types=types)
    return write(model, "i-quants")


@pytest.mark.parametrize("options", [("-t", 3, "-ub", BATCH), ("-t", 2, "-ub", 1)])
def test_neighbours_of_different_types(check, mixed, options):
    check(mixed, *options, tokens=PROMPT)


@pytest.mark.parametrize("build, prefix, isa", TARGETS, ids=[f"{build.name}-{isa}" for build, _, isa in TARGETS])
def test_i_quants_under_emulation(check, mixed, build, prefix, isa):
    check_emulated(check, lambda *_, **__: mixed, build, prefix, isa, "", "", "f16")


# The byte of a block that holds the first column's sign or shift, and its bit.
FIRST_SIGN = {
    "iq1_s": (35, 7),
    "iq1_m": (32, 3),
    "iq2_xxs": (6, 0),
    "iq2_xs": (3, 1),
    "iq2_s": (34, 0),
    "iq3_xxs": (66, 0),
    "iq3_s": (74, 0),
}


@pytest.mark.parametrize("weights", I_QUANTS)
def test_a_dropped_sign_is_caught(tiny, oracle, folder, weights):
    """One bit of each block is cleared in the copy that moebench reads, as a kernel that lost it would."""
    file = tiny("mixtral", weights, all_used=True)
    faulty = replace(file, path=folder / "dropped-sign.gguf")
    faulty.path.write_bytes(file.path.read_bytes())
    kind, (byte, bit) = Type[weights.upper()], FIRST_SIGN[weights]
    for tensor in gguf.GGUFReader(faulty.path, "r+").tensors:
        if tensor.tensor_type == kind:
            tensor.data.reshape(-1, gguf.GGML_QUANT_SIZES[kind][1])[:, byte] &= 0xFF ^ 1 << bit
    with pytest.raises(Disagreement):
        file.judge(faulty.logits(TOKENS), oracle.logits(file.path, TOKENS))


@pytest.mark.parametrize(
    "quant", [*I_QUANTS, "iq2_m", "iq3_xs", "iq3_m", "ud-q2_k_xl", "ud-q4_k_xl", "q4_x", "q8_0+experts=iq1_m"]
)
def test_llama_cpp_agrees_on_what_synth_writes(check, tmp_path, quant):
    config = {"model_type": "qwen3_moe", **BASE, **CONFIGS["qwen3_moe"], "moe_intermediate_size": 256}
    description, path = tmp_path / "config.json", tmp_path / "model.gguf"
    description.write_text(json.dumps(config | {"num_experts": 5}))
    moebench("synth", "-m", f"{description}:{quant}", "--out", path)
    check(ModelFile(path, quantised=True))

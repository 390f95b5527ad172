"""Every architecture and tensor type against llama.cpp."""

import shutil
from dataclasses import replace

import gguf
import numpy as np
import pytest

from agreement import ISAS, Q8_CACHE_ALLOWANCE, TOKENS, Disagreement, token_errors
from architectures import ARCHITECTURES
from tiny_models import Type, write_model

TYPES = "f32 f16 bf16 q8_0 q4_0 q4_1 q5_0 q5_1 iq4_nl mxfp4 q2_k q3_k q4_k q5_k q6_k iq4_xs".split()
ROUTED = [name for name, model in ARCHITECTURES.items() if model.experts]

each_isa = pytest.mark.parametrize("isa", ISAS)
each_phase = pytest.mark.parametrize("batch", [512, 1], ids=["prefill", "decode"])


@each_phase
@pytest.mark.parametrize("isa", ISAS[1:])
@pytest.mark.parametrize("weights", ["f32", "q4_k_m"])
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_architecture(check, tiny, name, weights, isa, batch):
    check(tiny(name, weights), "--isa", isa, "-ub", batch)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_architecture_on_the_scalar_reference(check, tiny, name):
    """It is slow, so its decode and its quantised weights are left to test_tensor_type."""
    check(tiny(name), "--isa", "scalar")


@each_phase
@pytest.mark.parametrize("weights", ["f32", "q4_k_m"])
@pytest.mark.parametrize("name", ROUTED)
def test_every_token_with_all_experts_used(check, tiny, name, weights, batch):
    check(tiny(name, weights, all_used=True), "-ub", batch)


@each_phase
@each_isa
@pytest.mark.parametrize("weights", TYPES)
def test_tensor_type(check, tiny, weights, isa, batch):
    tokens = TOKENS[:21] if (isa, batch) == ("scalar", 1) else TOKENS
    check(tiny("mixtral", weights, all_used=True), "--isa", isa, "-ub", batch, tokens=tokens)


@each_phase
@pytest.mark.parametrize("weights", ["bf16", "q8_0", "q4_0", "mxfp4", "q5_k", "iq4_xs"])
@pytest.mark.parametrize("name", ["deepseek-v3-joint", "gpt-oss", "phi3"])
def test_types_in_tensors_that_are_cut_up_or_biased(check, tiny, name, weights, batch):
    check(tiny(name, weights, all_used=True), "-ub", batch)


@each_phase
@each_isa
@pytest.mark.parametrize("name", ["llama", "qwen3moe", "kimi", "gpt-oss", "glm4moe", "gemma", "phi3"])
def test_q8_cache(check, tiny, name, isa, batch):
    check(tiny(name, all_used=True), "--isa", isa, "-ub", batch, kv="q8_0")


@each_phase
@pytest.mark.parametrize("name", ["qwen3moe", "kimi"])
def test_q8_cache_with_quantised_weights(check, tiny, name, batch):
    check(tiny(name, "q4_k_m"), "-ub", batch, kv="q8_0")


def test_q8_cache_allowance_is_the_oracles_own_noise(tiny, oracle):
    path = tiny("qwen3moe").path
    noise = np.median(token_errors(oracle.kernel_logits(path, TOKENS, "q8_0"), oracle.logits(path, TOKENS)))
    assert Q8_CACHE_ALLOWANCE / 2 < noise < Q8_CACHE_ALLOWANCE


@pytest.mark.parametrize("quant", ["q4_k_m", "q4_0"])
@pytest.mark.parametrize("name, all_used", [("qwen3moe", False), ("mixtral", True), ("llama3", False), ("kimi", False)])
def test_files_that_llama_cpp_quantised(check, oracle, tiny, folder, name, all_used, quant):
    """These have the mixes of types, and the metadata, that its quantiser gives to real files."""
    source = tiny(name, all_used=all_used)
    path = oracle.quantise_file(source.path, folder / f"{name}-mixed-{quant}.gguf", quant)
    file = replace(source, path=path, quantised=True)
    check(file)
    check(file, "-ub", 1)


def test_matrices_for_each_head_stored_in_two_dimensions(tiny, write):
    """As ik_llama.cpp writes them."""
    model = ARCHITECTURES["kimi"]
    flat = write(replace(model, extras=model.extras | {"flat_heads"}), "flat")
    assert (flat.logits(TOKENS) == tiny("kimi").logits(TOKENS)).all()


def test_a_wrong_mapping_of_delta_heads_disagrees(tiny, oracle, folder):
    """The same weights, but for the order of the key heads: value head h then meets key head 1 - h % 2."""
    file, delta = tiny("qwen35moe"), ARCHITECTURES["qwen35moe"].delta
    changed = replace(file, path=shutil.copyfile(file.path, folder / "swapped.gguf"))
    for tensor in gguf.GGUFReader(changed.path, "r+").tensors:
        if "attn_qkv" in tensor.name or "ssm_conv1d" in tensor.name:
            queries_and_keys = tensor.data[: 2 * delta.key_heads * delta.size].reshape(2, delta.key_heads, -1)
            queries_and_keys[:] = queries_and_keys[:, ::-1].copy()
    ours = changed.logits(TOKENS)
    with pytest.raises(Disagreement):
        changed.judge(ours, oracle.logits(file.path, TOKENS))


def test_split_file(tiny, oracle, folder):
    whole = tiny("qwen3moe", "q4_k")
    write_model(replace(ARCHITECTURES["qwen3moe"], types=(Type.Q4_K,)), folder / "split.gguf", shard_tensors=7)
    shards = sorted(folder.glob("split-*.gguf"))
    assert len(shards) > 3
    ours = replace(whole, path=shards[0]).logits(TOKENS)
    whole.judge(ours, oracle.logits(shards[0], TOKENS))
    assert (ours == whole.logits(TOKENS)).all()


@pytest.mark.parametrize(
    "name, key, value",
    [
        ("llama", "rope.freq_base", 20000.0),
        ("qwen3-yarn", "rope.scaling.factor", 2.0),
        ("qwen3moe", "expert_used_count", 4),
        ("deepseek-v3", "expert_group_used_count", 3),
        ("deepseek-v3", "expert_weights_scale", 2.827),
        ("deepseek-v3", "rope.scaling.original_context_length", 1024),
        ("deepseek-lite", "rope.scaling.yarn_log_multiplier", 0.1),
        ("deepseek-lite", "expert_weights_norm", True),
        ("gpt-oss", "attention.sliding_window", 23),
        ("glm4moe", "expert_gating_func", 1),
        ("glm4moe", "rope.dimension_count", 128),
        ("granitemoe", "residual_scale", 0.2),
        ("mistral4", "attention.temperature_length", 32),
        ("mistral4", "rope.scaling.yarn_log_multiplier", 0.1),
        ("gemma3", "rope.freq_base_swa", 20000.0),
        ("gemma4", "attention.sliding_window", 23),
        ("gemma4", "final_logit_softcapping", 30.0),
        ("glm-dsa", "attention.indexer.top_k", 2048),
        ("deepseek32", "attention.indexer.top_k", 23),
        ("deepseek4", "attention.sliding_window", 11),
        ("deepseek4", "attention.compress_rope_freq_base", 10000.0),
        ("deepseek4", "hyper_connection.sinkhorn_iterations", 1),
        ("deepseek4", "swiglu_clamp_exp", 0.0),
        ("glm5-next", "kda.gate_lower_bound", -4.0),
        ("minimax-m3", "attention.indexer.local_blocks", 4),
        ("qwen4exp", "ple.layer_multipliers", [2**62 + 1, 3**39, 5**27]),
        ("kimi-k3", "attn_res.block_size", 3),
    ],
)
def test_a_slightly_different_model_disagrees(tiny, write, oracle, name, key, value):
    """The files are sharp enough for each of these settings to show."""
    model = ARCHITECTURES[name]
    changed = write(replace(model, keys=model.keys | {key: value}), "changed")
    ours = changed.logits(TOKENS)
    with pytest.raises(Disagreement):
        changed.judge(ours, oracle.logits(tiny(name).path, TOKENS))

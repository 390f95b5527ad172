"""One tiny model for each architecture and variant, with the metadata that its real files have.

The gains undo an architecture's own scales, such as YaRN's on the scores, so that every file has the magnitudes
for which the tolerances were measured. Without them a file is too blunt, or llama.cpp disagrees with itself.
"""

from dataclasses import replace
from typing import Any

from tiny_models import Delta, Indexer, Model, Windowed

SOFTMAX, SIGMOID, ROOT_OF_SOFTPLUS = 1, 2, 4


def extras(*names: str) -> frozenset[str]:
    return frozenset(names)


def yarn(factor: float, **more: float) -> dict[str, Any]:
    keys = {"type": "yarn", "factor": factor, "original_context_length": 4096, **more}
    return {f"rope.scaling.{key}": value for key, value in keys.items()}


def sigmoid_router(scale: float, groups: int = 1, groups_used: int = 1) -> dict[str, Any]:
    return {
        "expert_gating_func": SIGMOID,
        "expert_weights_norm": True,
        "expert_weights_scale": scale,
        "expert_group_count": groups,
        "expert_group_used_count": groups_used,
    }


def deepseek(*names: str, **fields: Any) -> Model:
    base = Model("deepseek2", head_size=128, rope_size=64, kv_rank=512, experts=16, used=3, shared=1, dense_layers=1)
    return replace(base, extras=extras(*names), gains={"attn_q": 0.63, "attn_q_b": 0.53}, **fields)


def qwen_hybrid(arch: str, delta: Delta, keys: dict[str, Any], *names: str, **fields: Any) -> Model:
    sections = {} if arch == "qwen3next" else {"rope.dimension_sections": [11, 11, 10, 0]}
    base = Model(arch, head_size=128, rope_size=64, delta=delta, keys=keys | sections, gains={"attn_output": 2.0})
    return replace(base, extras=extras("head_norm", *names), **fields)


def gemma4(*names: str, **fields: Any) -> Model:
    keys = {"attention.sliding_window": 24, "rope.freq_base_swa": 500.0, "rope.dimension_count_swa": 64}
    keys |= {"embedding_length_per_layer_input": 0, "final_logit_softcapping": 100.0, "rope.freq_base": 300.0}
    gains = {"token_embd": 1 / 8, "attn_k_norm": 0.1}
    base = Model("gemma4", kv_heads=1, head_size=128, windowed=Windowed((0, 2), 3, 64), keys=keys, gains=gains)
    return replace(base, extras=extras("head_norm", "tied", *names), **fields)


QWEN_EXPERTS: dict[str, Any] = {"experts": 24, "used": 5, "shared_width": 288}
VL_KEYS = {"rope.dimension_sections": [24, 20, 20, 0], "rope.freq_base": 5e6, "n_deepstack_layers": 2}
TEMPERATURE = {"attention.temperature_scale": 0.1, "attention.temperature_length": 16}
GEMMA3_KEYS = {"attention.sliding_window": 24, "rope.freq_base": 50.0, "rope.scaling.type": "linear"}
V3_KEYS = sigmoid_router(2.5, groups=4, groups_used=2) | yarn(40.0, yarn_log_multiplier=0.1)
LITE_KEYS = {"expert_weights_scale": 1.0} | yarn(40.0, yarn_log_multiplier=0.0707)
KIMI_KEYS = sigmoid_router(2.827) | yarn(32.0, yarn_log_multiplier=0.1, yarn_beta_fast=1.0, yarn_beta_slow=1.0)
HYPER_KEYS = {"hyper_connection.count": 4, "hyper_connection.sinkhorn_iterations": 20, "hyper_connection.epsilon": 1e-6}
HYPER_KEYS |= {"swiglu_clamp_exp": 10.0}
V4_KEYS = (
    HYPER_KEYS | sigmoid_router(1.5) | yarn(16.0) | {"expert_gating_func": ROOT_OF_SOFTPLUS, "hash_layer_count": 1}
)
V4_KEYS |= {"attention.sliding_window": 12, "attention.compress_ratios": [0, 4, 128], "attention.q_lora_rank": 256}
V4_KEYS |= {"attention.output_group_count": 3, "attention.output_lora_rank": 256}
V4_KEYS |= {"attention.compress_rope_freq_base": 160000.0, "rope.freq_base": 300.0}
POOL_KEYS = {"attention.indexer.kpool": 4, "attention.layer_norm_epsilon": 1e-6, "kda.gate_lower_bound": -5.0}
K3_KEYS = {"attn_res.block_size": 2, "activation.situ_beta": 4.0, "activation.situ_linear_beta": 25.0}
# These take gates and values past the activation's limits, and the output back to the usual size.
PAST_LIMITS = {"ffn_gate_exps": 7.0, "ffn_up_exps": 7.0, "ffn_down_exps": 0.02}
# Every site then reads a good share of the embedding. Without it, llama.cpp's own quantised kernels miss the bounds.
EVEN_CHECKPOINTS = {f"{site}_res_score": 0.4 for site in ("attn", "ffn", "output")}
BLOCK_KEYS = {"attention.indexer.block_size": 4, "attention.indexer.local_blocks": 2}
QWEN4_KEYS: dict[str, Any] = {"full_attention_interval": 2, "attention.compress_ratios": [0, 4, 0]}
QWEN4_KEYS |= {"hyper_connection.count": 4, "hyper_connection.low_rank": 96, "embedding_length_per_layer_input": 64}
QWEN4_KEYS |= {"ple.layers": [2], "ple.ngram_size": 3, "ple.heads_per_ngram": 2, "ple.conv_kernel": 4}
QWEN4_KEYS |= {
    "ple.eos_token_id": 41,
    "ple.layer_multipliers": [2**62 + 3, 3**39, 5**27],
}  # beyond a double's precision
QWEN4_KEYS |= {"ple.head_offsets": [0, 97, 198, 301], "ple.head_vocab_sizes": [97, 101, 103, 107]}
GRANITE_KEYS = {"embedding_scale": 12.0, "attention.scale": 1 / 64, "residual_scale": 0.22, "logit_scale": 6.0}

# fmt: off
ARCHITECTURES = {
    "llama": Model("llama", heads=9, kv_heads=3, width=512, extras=extras("tied")),
    "llama3": Model("llama", head_size=128, extras=extras("rope_divisors")),
    "llama-linear": Model("llama", keys={"rope.scaling.type": "linear", "rope.scaling.factor": 4.0}),
    "mixtral": Model("llama", experts=8, used=2, keys={"rope.freq_base": 1e6}),
    "qwen3": Model("qwen3", head_size=128, extras=extras("head_norm", "tied"), keys={"rope.freq_base": 1e6}),
    "qwen3-yarn": Model("qwen3", head_size=128, extras=extras("head_norm"), keys=yarn(4.0),
                        gains={"attn_q_norm": 0.77}),
    "qwen3moe": Model("qwen3moe", head_size=128, experts=24, used=5, expert_width=352, extras=extras("head_norm")),
    "qwen2": Model("qwen2", heads=4, extras=extras("qkv_bias")),
    "qwen3vl": Model("qwen3vl", head_size=128, extras=extras("head_norm"), keys=VL_KEYS),
    "qwen3vlmoe": Model("qwen3vlmoe", head_size=128, experts=12, used=4, extras=extras("head_norm"), keys=VL_KEYS),
    "qwen3next": qwen_hybrid("qwen3next", Delta((0, 1)), {"full_attention_interval": 3}, **QWEN_EXPERTS),
    "qwen35": qwen_hybrid("qwen35", Delta((0, 2), 9, 3, 32), {"attention.recurrent_layers": [True, False, True]}),
    "qwen35moe": qwen_hybrid("qwen35moe", Delta((0, 2), size=128), {"full_attention_interval": 2}, "fused_experts",
                             **QWEN_EXPERTS),
    "qwen4exp": qwen_hybrid("qwen4exp", Delta((0, 2)), QWEN4_KEYS, indexer=Indexer((1,), 24), **QWEN_EXPERTS),
    "deepseek-v3": deepseek("choice_bias", q_rank=256, keys=V3_KEYS),
    "deepseek-v3-joint": deepseek("choice_bias", "joint_kv_b", q_rank=256, keys=V3_KEYS),
    "deepseek-lite": deepseek(shared=2, keys=LITE_KEYS | {"expert_gating_func": SOFTMAX}),
    "deepseek-lite-joint": deepseek("joint_kv_b", shared=2, keys=LITE_KEYS),
    "kimi": deepseek("choice_bias", q_rank=256, keys=KIMI_KEYS | {"rope.freq_base": 50000.0}),
    "glm-4.7-flash": deepseek("choice_bias", heads=5, head_size=192, value_size=256, q_rank=256,
                              keys=sigmoid_router(1.8) | {"nextn_predict_layers": 1}),
    "mistral-large-3": deepseek(q_rank=256, keys=TEMPERATURE | yarn(36.0, yarn_log_multiplier=0.1)),
    "mistral4": deepseek(arch="mistral4", head_size=64, value_size=128, q_rank=256, kv_rank=256, dense_layers=0,
                         keys=TEMPERATURE | yarn(16.0, yarn_log_multiplier=0.07) | {"expert_weights_norm": True}),
    "deepseek32": deepseek("choice_bias", arch="deepseek32", q_rank=256, indexer=Indexer((0, 1, 2), 24, size=128),
                           keys=V3_KEYS),
    "glm-dsa": deepseek("choice_bias", arch="glm-dsa", q_rank=256, indexer=Indexer((0, 1), 24, size=128),
                        keys=sigmoid_router(2.5) | {"attention.indexer.types": [True, True, False]}),
    "deepseek4": Model("deepseek4", kv_heads=1, head_size=128, rope_size=32, q_rank=256, experts=16, used=3, shared=1,
                       indexer=Indexer((1,), 6), extras=extras("choice_bias"), keys=V4_KEYS,
                       gains=PAST_LIMITS | {"attn_kv_a_norm": 1.5, "attn_compressor_norm": 1.5}),
    "glm5-next": replace(deepseek("choice_bias", arch="glm5-next", rope_size=0, q_rank=256, delta=Delta((0,)),
                                  indexer=Indexer((1,), 24)), gains=PAST_LIMITS | {"attn_q_b": 0.53},
                         keys=HYPER_KEYS | POOL_KEYS | sigmoid_router(2.5)
                         | {"attention.indexer.types": [True, True, False]}),
    "kimi-k3": replace(deepseek("choice_bias", arch="kimi-k3", q_rank=256, shared=2, delta=Delta((0, 2), size=32)),
                       keys=K3_KEYS | sigmoid_router(1.0) | {"expert_latent_length": 160},
                       gains=PAST_LIMITS | {"attn_q_b": 0.53} | EVEN_CHECKPOINTS),
    # The gains take gates and values past the clamp at 7, and the output back to the usual size.
    "gpt-oss": Model("gpt-oss", heads=8, experts=12, used=4, expert_width=288, extras=extras("biases", "sinks"),
                     keys=yarn(32.0) | {"attention.sliding_window": 24, "rope.freq_base": 150000.0},
                     gains={"attn_q": 0.55, "ffn_gate_exps": 5.0, "ffn_up_exps": 5.0, "ffn_down_exps": 0.07}),
    "glm4moe": Model("glm4moe", heads=12, kv_heads=1, head_size=128, rope_size=64, experts=12, used=4, shared=1,
                     dense_layers=1, expert_width=352, extras=extras("qkv_bias", "choice_bias"),
                     keys=sigmoid_router(1.0) | {"nextn_predict_layers": 1}),
    "glm4moe-head-norm": Model("glm4moe", head_size=128, rope_size=64, experts=12, used=4, shared=1, dense_layers=1,
                               extras=extras("qkv_bias", "choice_bias", "head_norm"),
                               keys=sigmoid_router(2.5) | {"nextn_predict_layers": 1}, gains={"ffn_down_exps": 0.4}),
    "minimax-m2": Model("minimax-m2", head_size=128, rope_size=64, experts=12, used=4,
                        extras=extras("layer_norm", "choice_bias"), keys={"expert_gating_func": SIGMOID}),
    "minimax-m3": Model("minimax-m3", head_size=128, rope_size=64, experts=12, used=4, shared=1, dense_layers=1,
                        indexer=Indexer((1, 2), 8, heads=2), extras=extras("head_norm", "choice_bias"),
                        keys=sigmoid_router(2.0) | BLOCK_KEYS, gains={"ffn_down_exps": 0.3, "ffn_down_shexp": 0.6}),
    "olmoe": Model("olmoe", heads=2, kv_heads=2, head_size=128, experts=12, used=4, extras=extras("layer_norm")),
    "granitemoe": Model("granitemoe", heads=4, experts=12, used=4, extras=extras("tied"), keys=GRANITE_KEYS,
                        gains={"token_embd": 1 / 12, "attn_q": 8.0, "attn_output": 4.5, "ffn_down_exps": 4.5}),
    "granitemoe-shared": Model("granitemoe", heads=4, experts=12, used=4, shared_width=288, keys=GRANITE_KEYS,
                               gains={"token_embd": 1 / 12, "attn_q": 8.0, "attn_output": 4.5, "ffn_down_exps": 4.5,
                                      "ffn_down_shexp": 4.5}),
    "gemma3": Model("gemma3", extras=extras("head_norm", "tied"), gains={"token_embd": 1 / 8},
                    keys=GEMMA3_KEYS | {"attention.sliding_window_pattern": 2, "rope.scaling.factor": 8.0}),
    "gemma4": gemma4(),
    "gemma4-moe": gemma4("keys_are_values", "fused_experts", experts=12, used=4, expert_width=352),
    "gemma": Model("gemma", heads=2, kv_heads=1, head_size=256, extras=extras("tied"), gains={"token_embd": 1 / 16}),
    "phi3": Model("phi3", hidden=768, heads=8, kv_heads=8, head_size=96, extras=extras("fused"),
                  keys={"attention.sliding_window": 2047, "rope.scaling.original_context_length": 4096},
                  gains={"attn_output": 0.58}),
    "phi3-long-rope": Model("phi3", heads=4, extras=extras("fused", "long_rope"), gains={"attn_output": 0.58},
                            keys={"rope.scaling.original_context_length": 32, "rope.scaling.attn_factor": 1.1}),
}
# fmt: on

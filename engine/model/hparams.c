#include "engine/model/model.h"

#include <math.h>
#include <stdio.h>

// Far above real models, and low enough that no product of sizes overflows.
enum { MAX_LAYERS = 1024, MAX_WIDTH = 1 << 18, MAX_HEADS = 1024, MAX_HEAD_SIZE = 4096, MAX_EXPERTS = 4096 };
enum { MAX_VOCABULARY = 1 << 22, REQUIRED = -1 };

// Keeps the first complaint, so that the keys read as a plain list.
struct keys {
    const struct gguf *gguf;
    const char *prefix;
    struct error *error;
    bool failed;
};

static void require(struct keys *keys, bool holds, const char *complaint) {
    if (!holds && !keys->failed) error_set(keys->error, STATUS_BAD_INPUT, "%s", complaint);
    keys->failed |= !holds;
}

static const struct gguf_value *find(const struct keys *keys, const char *key) {
    char name[128];
    snprintf(name, sizeof name, "%s.%s", keys->prefix, key);
    return gguf_find(keys->gguf, name);
}

// A key with a value for each layer is accepted when they are all the same.
static double number(struct keys *keys, const char *key, double absent, double limit) {
    const struct gguf_value *value = find(keys, key);
    if (!value && absent != REQUIRED) return absent;
    double first = value && value->kind != GGUF_STRING && value->count ? gguf_number(value, 0) : NAN;
    bool valid = first >= (absent == REQUIRED ? 1e-30 : 0) && first <= limit;
    for (uint64_t index = 1; valid && index < value->count; index++)
        valid = gguf_number(value, index) == first;
    if (valid) return first;

    char complaint[192];
    if (value)
        snprintf(complaint, sizeof complaint, "key '%s.%s' must be one %snumber, at most %.0f", keys->prefix,
                 key, absent == REQUIRED ? "positive " : "", limit);
    else
        snprintf(complaint, sizeof complaint, "key '%s.%s' is missing", keys->prefix, key);
    require(keys, false, complaint);
    return 1;
}

static int count(struct keys *keys, const char *key, int absent, int limit) {
    return (int)ceil(number(keys, key, absent, limit));
}

// Converters write 0 for a factor that is not in use.
static float factor(struct keys *keys, const char *key, double unused) {
    double value = number(keys, key, 0, 1e12);
    return (float)(value == 0 ? unused : value);
}

static void read_attention(struct keys *keys, struct hparams *hparams) {
    hparams->heads = count(keys, "attention.head_count", REQUIRED, MAX_HEADS);
    hparams->kv_heads = count(keys, "attention.head_count_kv", hparams->heads, MAX_HEADS);
    hparams->key_size = count(keys, "attention.key_length", hparams->hidden / hparams->heads, MAX_HEAD_SIZE);
    hparams->value_size =
        count(keys, "attention.value_length", hparams->hidden / hparams->heads, MAX_HEAD_SIZE);
    hparams->rope_size = count(keys, "rope.dimension_count", hparams->key_size, MAX_HEAD_SIZE);
    if (hparams->architecture->windows_even_layers)
        hparams->window = count(keys, "attention.sliding_window", REQUIRED, 1 << 24);
    if (hparams->architecture->latent_attention) {
        hparams->kv_heads = 1;
        hparams->query_rank = count(keys, "attention.q_lora_rank", 0, MAX_WIDTH);
        hparams->kv_rank = count(keys, "attention.kv_lora_rank", REQUIRED, MAX_HEAD_SIZE);
        hparams->key_size = count(keys, "attention.key_length_mla", hparams->key_size, MAX_HEAD_SIZE);
        hparams->value_size = count(keys, "attention.value_length_mla", hparams->value_size, MAX_HEAD_SIZE);
    }
    require(keys, hparams->kv_heads > 0 && hparams->heads % hparams->kv_heads == 0,
            "the head count is not a multiple of the KV head count");
    require(keys,
            hparams->key_size > 0 && hparams->value_size > 0 &&
                MAX(hparams->key_size, hparams->value_size) <= MAX_HEAD_SIZE,
            "the head size must be from 1 to 4096");
    require(keys,
            hparams->rope_size % 2 == 0 && hparams->rope_size + (hparams->kv_rank > 0) <= hparams->key_size,
            "the rotated part of a head must be even and fit in the head");
}

static void read_rope(struct keys *keys, struct hparams *hparams) {
    const struct gguf_value *kind = find(keys, "rope.scaling.type");
    const uint8_t *cursor = kind && kind->kind == GGUF_STRING && kind->count ? kind->data : NULL;
    struct gguf_string scaling = cursor ? gguf_next_string(&cursor) : (struct gguf_string){"", 0};
    hparams->yarn = gguf_string_equals(scaling, "yarn");
    hparams->rope_base = factor(keys, "rope.freq_base", 10000);
    hparams->rope_factor = gguf_string_equals(scaling, "none")
                               ? 1
                               : factor(keys, "rope.scaling.factor", factor(keys, "rope.scale_linear", 1));
    hparams->unscaled_context =
        count(keys, "rope.scaling.original_context_length", hparams->trained_context, INT32_MAX);
    hparams->rope_gain = factor(keys, "rope.scaling.attn_factor", 1);
    hparams->attention_scale = factor(keys, "attention.scale", 1 / sqrt(hparams->key_size));
    if (!hparams->yarn || hparams->rope_factor <= 1) return;

    // YaRN sharpens attention by the logarithm of its factor. DeepSeek applies that to whole scores, the
    // others to the rotated elements.
    float multiplier = hparams->kv_rank ? factor(keys, "rope.scaling.yarn_log_multiplier", 0) : 0;
    if (multiplier == 0) hparams->rope_gain *= 1 + 0.1F * logf(hparams->rope_factor);
    if (hparams->kv_rank)
        hparams->attention_scale *=
            powf(hparams->rope_gain * (1 + multiplier * logf(hparams->rope_factor)), 2);
}

static void read_feed_forward(struct keys *keys, struct hparams *hparams) {
    hparams->experts = count(keys, "expert_count", 0, MAX_EXPERTS);
    hparams->dense_layers =
        hparams->experts ? count(keys, "leading_dense_block_count", 0, MAX_LAYERS) : hparams->layers;
    if (hparams->dense_layers) hparams->dense_width = count(keys, "feed_forward_length", REQUIRED, MAX_WIDTH);
    if (!hparams->experts) return;

    hparams->experts_used = count(keys, "expert_used_count", REQUIRED, hparams->experts);
    bool has_own_width = find(keys, "expert_feed_forward_length");
    hparams->expert_width = count(keys, has_own_width ? "expert_feed_forward_length" : "feed_forward_length",
                                  REQUIRED, MAX_WIDTH);
    hparams->shared_experts = count(keys, "expert_shared_count", 0, MAX_WIDTH / hparams->expert_width);
    int groups = count(keys, "expert_group_count", 1, hparams->experts);
    hparams->expert_groups = MAX(1, groups);
    hparams->expert_groups_used = groups > 1 ? count(keys, "expert_group_used_count", REQUIRED, groups) : 1;
    int gating = count(keys, "expert_gating_func", 0, GATING_SOFTMAX_OF_CHOSEN);
    hparams->gating = gating ? (enum gating)gating : hparams->architecture->gating;
    hparams->renormalises = hparams->architecture->renormalises || count(keys, "expert_weights_norm", 0, 1);
    hparams->expert_scale = factor(keys, "expert_weights_scale", 1);
    require(keys,
            hparams->experts % hparams->expert_groups == 0 &&
                hparams->experts / hparams->expert_groups * hparams->expert_groups_used >=
                    hparams->experts_used,
            "the expert groups must divide the experts, and those kept must hold the experts used");
}

bool hparams_read(const struct gguf *gguf, struct hparams *hparams, struct error *error) {
    const struct gguf_value *value = gguf_find(gguf, "general.architecture");
    if (!value || value->kind != GGUF_STRING || value->is_array)
        return FAIL(error, STATUS_BAD_INPUT, "key 'general.architecture' is missing");
    const uint8_t *cursor = value->data;
    struct gguf_string name = gguf_next_string(&cursor);
    *hparams = (struct hparams){.architecture = architecture_find(name)};
    if (!hparams->architecture)
        return FAIL(error, STATUS_BAD_INPUT, "unknown architecture '%.*s'", (int)MIN(name.length, 60),
                    name.text);

    struct keys keys = {gguf, hparams->architecture->name, error, false};
    hparams->layers = count(&keys, "block_count", REQUIRED, MAX_LAYERS);
    hparams->layers -= count(&keys, "nextn_predict_layers", 0, hparams->layers - 1); // drafts for speculation
    hparams->hidden = count(&keys, "embedding_length", REQUIRED, MAX_WIDTH);
    hparams->trained_context = count(&keys, "context_length", REQUIRED, INT32_MAX);
    hparams->norm_epsilon = (float)number(&keys, "attention.layer_norm_rms_epsilon", REQUIRED, 1);
    const struct gguf_tensor *embedding = gguf_find_tensor(gguf, "token_embd.weight");
    hparams->vocabulary = embedding ? (int)MAX(1, MIN(embedding->dimensions[1], MAX_VOCABULARY))
                                    : count(&keys, "vocab_size", 1, MAX_VOCABULARY);
    read_attention(&keys, hparams);
    read_rope(&keys, hparams);
    read_feed_forward(&keys, hparams);
    require(&keys, hparams->vocabulary > 0, "the vocabulary is empty");
    hparams->embedding_scale =
        factor(&keys, "embedding_scale", hparams->architecture->scales_embedding ? sqrt(hparams->hidden) : 1);
    hparams->residual_scale = factor(&keys, "residual_scale", 1);
    hparams->logit_divisor = factor(&keys, "logit_scale", 1);
    return !keys.failed;
}

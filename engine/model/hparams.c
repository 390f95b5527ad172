// Reads a model's hyperparameters from GGUF metadata, and gives each layer its spec.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/memory.h"
#include "engine/model/internal.h"

enum { MAX_VOCABULARY = 1 << 22 };

void key_require(struct gguf_keys *keys, bool holds, const char *complaint) {
    if (!holds && !keys->failed) error_set(keys->error, STATUS_BAD_INPUT, "%s", complaint);
    keys->failed |= !holds;
}

static const struct gguf_value *find(const struct gguf_keys *keys, const char *key) {
    char name[128];
    snprintf(name, sizeof name, "%s.%s", keys->hparams->architecture->name, key);
    return gguf_find(keys->gguf, name);
}

// The layer's element of an array with one for each layer. Any other array must repeat one number. Else NAN.
static double element(const struct gguf_keys *keys, const struct gguf_value *value) {
    if (!value || value->kind == GGUF_STRING || !value->count) return NAN;
    if (keys->layer != NO_LAYER && value->count >= (uint64_t)keys->hparams->layers)
        return gguf_number(value, keys->layer);
    for (uint64_t index = 1; index < value->count; index++)
        if (gguf_number(value, index) != gguf_number(value, 0)) return NAN;
    return gguf_number(value, 0);
}

static double number(struct gguf_keys *keys, const char *key, double absent, double limit) {
    const struct gguf_value *value = find(keys, key);
    if (!value && absent != REQUIRED) return absent;
    double read = element(keys, value);
    if (read >= (absent == REQUIRED ? 1e-30 : 0) && read <= limit) return read;

    const char *prefix = keys->hparams->architecture->name;
    char complaint[192];
    if (value)
        snprintf(complaint, sizeof complaint, "key '%s.%s' must be one %snumber, at most %.0f", prefix, key,
                 absent == REQUIRED ? "positive " : "", limit);
    else
        snprintf(complaint, sizeof complaint, "key '%s.%s' is missing", prefix, key);
    key_require(keys, false, complaint);
    return 1;
}

int key_count(struct gguf_keys *keys, const char *key, int absent, int limit) {
    return (int)ceil(number(keys, key, absent, limit));
}

// Converters write 0 for a factor that is not in use.
float key_factor(struct gguf_keys *keys, const char *key, double unused) {
    double value = number(keys, key, 0, 1e12);
    return (float)(value == 0 ? unused : value);
}

struct gguf_string key_string(const struct gguf_keys *keys, const char *key) {
    return gguf_text(find(keys, key));
}

static void read_experts(struct gguf_keys *keys, struct hparams *hparams) {
    hparams->experts = key_count(keys, "expert_count", 0, MAX_EXPERTS);
    if (!hparams->experts) return;
    hparams->experts_used = key_count(keys, "expert_used_count", REQUIRED, hparams->experts);
    const char *width =
        find(keys, "expert_feed_forward_length") ? "expert_feed_forward_length" : "feed_forward_length";
    hparams->expert_width = key_count(keys, width, REQUIRED, MAX_WIDTH);
    hparams->shared_experts = key_count(keys, "expert_shared_count", 0, MAX_WIDTH / hparams->expert_width);
    int groups = key_count(keys, "expert_group_count", 1, hparams->experts);
    hparams->expert_groups = MAX(1, groups);
    hparams->expert_groups_used =
        groups > 1 ? key_count(keys, "expert_group_used_count", REQUIRED, groups) : 1;
    int gating = key_count(keys, "expert_gating_func", 0, GATING_SOFTMAX_OF_CHOSEN);
    hparams->gating = gating ? (enum gating)gating : hparams->architecture->gating;
    hparams->renormalises =
        hparams->architecture->renormalises || key_count(keys, "expert_weights_norm", 0, 1);
    hparams->expert_scale = key_factor(keys, "expert_weights_scale", 1);
    int kept = hparams->experts / hparams->expert_groups * hparams->expert_groups_used;
    key_require(keys, hparams->experts % hparams->expert_groups == 0 && kept >= hparams->experts_used,
                "the expert groups must divide the experts, and those kept must hold the experts used");
}

static void describe_ffn(struct gguf_keys *keys, struct layer_spec *spec) {
    const struct hparams *hparams = keys->hparams;
    struct extent *extents = spec->extents;
    int hidden = hparams->hidden;
    if (spec->ffn == FFN_DENSE) {
        int width = key_count(keys, "feed_forward_length", REQUIRED, MAX_WIDTH);
        extents[ROLE_GATE] = extents[ROLE_UP] = matrix_of(hidden, width);
        extents[ROLE_DOWN] = matrix_of(width, hidden);
        return;
    }
    int experts = hparams->experts, width = hparams->expert_width,
        shared_width = hparams->shared_experts * width;
    extents[ROLE_ROUTER] = matrix_of(hidden, experts);
    extents[ROLE_CHOICE_BIAS] = vector_of(experts);
    extents[ROLE_EXPERT_GATE] = extents[ROLE_EXPERT_UP] = matrices_of(hidden, width, experts);
    extents[ROLE_EXPERT_DOWN] = matrices_of(width, hidden, experts);
    extents[ROLE_SHARED_GATE] = extents[ROLE_SHARED_UP] = matrix_of(hidden, shared_width);
    extents[ROLE_SHARED_DOWN] = matrix_of(shared_width, hidden);
}

// The one place where a layer's number decides its kind.
static void describe_layers(struct gguf_keys *keys, struct hparams *hparams) {
    const struct architecture *architecture = hparams->architecture;
    int period = architecture->full_attention_period;
    int dense_layers =
        hparams->experts ? key_count(keys, "leading_dense_block_count", 0, MAX_LAYERS) : hparams->layers;
    hparams->specs = allocate(hparams->layers, sizeof *hparams->specs);
    hparams->ropes = allocate(hparams->layers, sizeof *hparams->ropes);
    for (int layer = 0; layer < hparams->layers && !keys->failed; layer++) {
        struct layer_spec *spec = &hparams->specs[layer];
        keys->layer = layer;
        spec->mixer = architecture->mixer;
        spec->ffn = layer < dense_layers ? FFN_DENSE : FFN_MOE;
        if (period && (layer + 1) % period)
            spec->states[STATE_KV].window = key_count(keys, "attention.sliding_window", REQUIRED, 1 << 24);
        spec->extents[ROLE_ATTENTION_NORM] = spec->extents[ROLE_FFN_NORM] = vector_of(hparams->hidden);
        mixers[spec->mixer].describe(keys, spec);
        describe_ffn(keys, spec);
    }
}

static bool find_architecture(const struct gguf *gguf, struct hparams *hparams, struct error *error) {
    struct gguf_string name = gguf_text(gguf_find(gguf, "general.architecture"));
    if (!name.length) return FAIL(error, STATUS_BAD_INPUT, "key 'general.architecture' is missing");
    for (int index = 0; (hparams->architecture = architecture_at(index)); index++)
        if (gguf_string_equals(name, hparams->architecture->name)) return true;
    return FAIL(error, STATUS_BAD_INPUT, "unknown architecture '%.*s'", (int)MIN(name.length, 60), name.text);
}

bool hparams_read(const struct gguf *gguf, struct hparams *hparams, struct error *error) {
    *hparams = (struct hparams){0};
    if (!find_architecture(gguf, hparams, error)) return false;
    struct gguf_keys keys = {gguf, hparams, NO_LAYER, error, false};
    hparams->layers = key_count(&keys, "block_count", REQUIRED, MAX_LAYERS);
    hparams->layers -= key_count(&keys, "nextn_predict_layers", 0, hparams->layers - 1); // MTP's
    hparams->hidden = key_count(&keys, "embedding_length", REQUIRED, MAX_WIDTH);
    hparams->trained_context = key_count(&keys, "context_length", REQUIRED, INT32_MAX);
    hparams->norm_epsilon = (float)number(&keys, "attention.layer_norm_rms_epsilon", REQUIRED, 1);
    const struct gguf_tensor *embedding = gguf_find_tensor(gguf, "token_embd.weight");
    hparams->vocabulary = embedding ? (int)MAX(1, MIN(embedding->dimensions[1], MAX_VOCABULARY))
                                    : key_count(&keys, "vocab_size", 1, MAX_VOCABULARY);
    key_require(&keys, hparams->vocabulary > 0, "the vocabulary is empty");
    hparams->embedding_scale = key_factor(
        &keys, "embedding_scale", hparams->architecture->scales_embedding ? sqrt(hparams->hidden) : 1);
    hparams->residual_scale = key_factor(&keys, "residual_scale", 1);
    hparams->logit_divisor = key_factor(&keys, "logit_scale", 1);
    read_experts(&keys, hparams);
    describe_layers(&keys, hparams);

    struct extent *extents = hparams->extents;
    extents[ROLE_EMBEDDING] = extents[ROLE_LM_HEAD] = matrix_of(hparams->hidden, hparams->vocabulary);
    extents[ROLE_FINAL_NORM] = vector_of(hparams->hidden);
    extents[ROLE_ROPE_DIVISORS] = extents[ROLE_LONG_ROPE_DIVISORS] =
        vector_of(hparams->largest_rope_size / 2);
    return !keys.failed;
}

void hparams_free(struct hparams *hparams) {
    free(hparams->specs);
    free(hparams->ropes);
}

int routed_layers_before(const struct hparams *hparams, int layer) {
    int count = 0;
    while (layer-- > 0) count += layer_is_routed(hparams, layer);
    return count;
}

int routed_layers(const struct hparams *hparams) { return routed_layers_before(hparams, hparams->layers); }

int largest_gqa_group(const struct hparams *hparams) {
    int group = 1;
    for (int layer = 0; layer < hparams->layers; layer++)
        group = MAX(group, gqa_group(&hparams->specs[layer]));
    return group;
}

int latent_kv_rank(const struct hparams *hparams) {
    int rank = 0;
    for (int layer = 0; layer < hparams->layers; layer++) rank = MAX(rank, hparams->specs[layer].kv_rank);
    return rank;
}

// Reads a model's hyperparameters from GGUF metadata, and gives each layer its spec.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/memory.h"
#include "engine/model/internal.h"

enum { MAX_VOCABULARY = 1 << 22 };

void metadata_require(struct metadata *metadata, bool holds, const char *complaint) {
    if (!holds && !metadata->failed) error_set(metadata->error, STATUS_BAD_INPUT, "%s", complaint);
    metadata->failed |= !holds;
}

static const struct gguf_value *find(const struct metadata *metadata, const char *key) {
    char name[128];
    snprintf(name, sizeof name, "%s.%s", metadata->hparams->architecture->name, key);
    return gguf_find(metadata->gguf, name);
}

// The layer's element of an array with one for each layer. Any other array must repeat one number. Else NAN.
static double element(const struct metadata *metadata, const struct gguf_value *value) {
    if (!value || value->kind == GGUF_STRING || !value->count) return NAN;
    if (metadata->layer != NO_LAYER && value->count >= (uint64_t)metadata->hparams->layers)
        return gguf_number(value, metadata->layer);
    for (uint64_t index = 1; index < value->count; index++)
        if (gguf_number(value, index) != gguf_number(value, 0)) return NAN;
    return gguf_number(value, 0);
}

static double number(struct metadata *metadata, const char *key, double absent, double limit) {
    const struct gguf_value *value = find(metadata, key);
    if (!value && absent != REQUIRED) return absent;
    double read = element(metadata, value);
    if (read >= (absent == REQUIRED ? 1e-30 : 0) && read <= limit) return read;

    const char *prefix = metadata->hparams->architecture->name;
    char complaint[192];
    if (value)
        snprintf(complaint, sizeof complaint, "key '%s.%s' must be one %snumber, at most %.0f", prefix, key,
                 absent == REQUIRED ? "positive " : "", limit);
    else
        snprintf(complaint, sizeof complaint, "key '%s.%s' is missing", prefix, key);
    metadata_require(metadata, false, complaint);
    return 1;
}

int metadata_count(struct metadata *metadata, const char *key, int absent, int limit) {
    return (int)ceil(number(metadata, key, absent, limit));
}

// Converters write 0 for a factor that is not in use.
float metadata_factor(struct metadata *metadata, const char *key, double unused) {
    double value = number(metadata, key, 0, 1e12);
    return (float)(value == 0 ? unused : value);
}

struct gguf_string metadata_text(const struct metadata *metadata, const char *key) {
    return gguf_text(find(metadata, key));
}

static void read_experts(struct metadata *metadata, struct hparams *hparams) {
    hparams->experts = metadata_count(metadata, "expert_count", 0, MAX_EXPERTS);
    if (!hparams->experts) return;
    hparams->experts_used = metadata_count(metadata, "expert_used_count", REQUIRED, hparams->experts);
    const char *width =
        find(metadata, "expert_feed_forward_length") ? "expert_feed_forward_length" : "feed_forward_length";
    hparams->expert_width = metadata_count(metadata, width, REQUIRED, MAX_WIDTH);
    hparams->shared_experts =
        metadata_count(metadata, "expert_shared_count", 0, MAX_WIDTH / hparams->expert_width);
    int groups = metadata_count(metadata, "expert_group_count", 1, hparams->experts);
    hparams->expert_groups = MAX(1, groups);
    hparams->expert_groups_used =
        groups > 1 ? metadata_count(metadata, "expert_group_used_count", REQUIRED, groups) : 1;
    int gating = metadata_count(metadata, "expert_gating_func", 0, GATING_SOFTMAX_OF_CHOSEN);
    hparams->gating = gating ? (enum gating)gating : hparams->architecture->gating;
    hparams->renormalises =
        hparams->architecture->renormalises || metadata_count(metadata, "expert_weights_norm", 0, 1);
    hparams->expert_scale = metadata_factor(metadata, "expert_weights_scale", 1);
    metadata_require(metadata,
                     hparams->experts % hparams->expert_groups == 0 &&
                         hparams->experts / hparams->expert_groups * hparams->expert_groups_used >=
                             hparams->experts_used,
                     "the expert groups must divide the experts, and those kept must hold the experts used");
}

static void describe_ffn(struct metadata *metadata, struct layer_spec *spec) {
    const struct hparams *hparams = metadata->hparams;
    struct extent *extents = spec->extents;
    int hidden = hparams->hidden;
    if (spec->ffn == FFN_DENSE) {
        int width = metadata_count(metadata, "feed_forward_length", REQUIRED, MAX_WIDTH);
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
static void describe_layers(struct metadata *metadata, struct hparams *hparams) {
    const struct architecture *architecture = hparams->architecture;
    int period = architecture->full_attention_period;
    int dense_layers = hparams->experts ? metadata_count(metadata, "leading_dense_block_count", 0, MAX_LAYERS)
                                        : hparams->layers;
    hparams->specs = allocate(hparams->layers, sizeof *hparams->specs);
    hparams->ropes = allocate(hparams->layers, sizeof *hparams->ropes);
    for (int layer = 0; layer < hparams->layers && !metadata->failed; layer++) {
        struct layer_spec *spec = &hparams->specs[layer];
        metadata->layer = layer;
        spec->mixer = architecture->mixer;
        spec->ffn = layer < dense_layers ? FFN_DENSE : FFN_MOE;
        if (period && (layer + 1) % period)
            spec->states[STATE_KV].window =
                metadata_count(metadata, "attention.sliding_window", REQUIRED, 1 << 24);
        spec->extents[ROLE_ATTENTION_NORM] = spec->extents[ROLE_FFN_NORM] = vector_of(hparams->hidden);
        mixers[spec->mixer].describe(metadata, spec);
        describe_ffn(metadata, spec);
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
    struct metadata metadata = {gguf, hparams, NO_LAYER, error, false};
    hparams->layers = metadata_count(&metadata, "block_count", REQUIRED, MAX_LAYERS);
    hparams->layers -= metadata_count(&metadata, "nextn_predict_layers", 0, hparams->layers - 1); // MTP's
    hparams->hidden = metadata_count(&metadata, "embedding_length", REQUIRED, MAX_WIDTH);
    hparams->trained_context = metadata_count(&metadata, "context_length", REQUIRED, INT32_MAX);
    hparams->norm_epsilon = (float)number(&metadata, "attention.layer_norm_rms_epsilon", REQUIRED, 1);
    const struct gguf_tensor *embedding = gguf_find_tensor(gguf, "token_embd.weight");
    hparams->vocabulary = embedding ? (int)MAX(1, MIN(embedding->dimensions[1], MAX_VOCABULARY))
                                    : metadata_count(&metadata, "vocab_size", 1, MAX_VOCABULARY);
    metadata_require(&metadata, hparams->vocabulary > 0, "the vocabulary is empty");
    hparams->embedding_scale = metadata_factor(
        &metadata, "embedding_scale", hparams->architecture->scales_embedding ? sqrt(hparams->hidden) : 1);
    hparams->residual_scale = metadata_factor(&metadata, "residual_scale", 1);
    hparams->logit_divisor = metadata_factor(&metadata, "logit_scale", 1);
    read_experts(&metadata, hparams);
    describe_layers(&metadata, hparams);

    struct extent *extents = hparams->extents;
    extents[ROLE_EMBEDDING] = extents[ROLE_LM_HEAD] = matrix_of(hparams->hidden, hparams->vocabulary);
    extents[ROLE_FINAL_NORM] = vector_of(hparams->hidden);
    extents[ROLE_ROPE_DIVISORS] = extents[ROLE_LONG_ROPE_DIVISORS] =
        vector_of(hparams->largest_rope_size / 2);
    return !metadata.failed;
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
    for (const struct layer_spec *spec = hparams->specs; spec < hparams->specs + hparams->layers; spec++)
        group = MAX(group, spec->heads / MAX(1, spec->kv_heads));
    return group;
}

int latent_kv_rank(const struct hparams *hparams) {
    int rank = 0;
    for (int layer = 0; layer < hparams->layers; layer++) rank = MAX(rank, hparams->specs[layer].kv_rank);
    return rank;
}

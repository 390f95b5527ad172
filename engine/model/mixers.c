// Each kind of mixer: its hyperparameters, its tensors, its state and its work.
#include <math.h>
#include <string.h>

#include "engine/model/internal.h"

// ---- What all kinds of attention share

static void read_heads(struct gguf_keys *keys, struct layer_spec *spec) {
    spec->heads = key_count(keys, "attention.head_count", REQUIRED, MAX_HEADS);
    spec->kv_heads = key_count(keys, "attention.head_count_kv", spec->heads, MAX_HEADS);
    int usual_size = keys->hparams->hidden / spec->heads;
    spec->key_size = key_count(keys, "attention.key_length", usual_size, MAX_HEAD_SIZE);
    spec->value_size = key_count(keys, "attention.value_length", usual_size, MAX_HEAD_SIZE);
}

struct rope read_rope(struct gguf_keys *keys, int usual_size) {
    struct gguf_string scaling = key_string(keys, "rope.scaling.type");
    struct rope rope = {.yarn = gguf_string_equals(scaling, "yarn"),
                        .factor = 1,
                        .pairs = keys->hparams->architecture->rope_pairs};
    rope.size = key_count(keys, "rope.dimension_count", usual_size, MAX_HEAD_SIZE);
    rope.base = key_factor(keys, "rope.freq_base", 10000);
    if (!gguf_string_equals(scaling, "none"))
        rope.factor = key_factor(keys, "rope.scaling.factor", key_factor(keys, "rope.scale_linear", 1));
    rope.unscaled_context =
        key_count(keys, "rope.scaling.original_context_length", keys->hparams->trained_context, INT32_MAX);
    rope.gain = key_factor(keys, "rope.scaling.attn_factor", 1);
    return rope;
}

// Windowed layers may differ from the others in their heads and in their RoPE.
static void read_windowed(struct gguf_keys *keys, struct layer_spec *spec, struct rope *rope) {
    spec->key_size = key_count(keys, "attention.key_length_swa", spec->key_size, MAX_HEAD_SIZE);
    spec->value_size = key_count(keys, "attention.value_length_swa", spec->value_size, MAX_HEAD_SIZE);
    rope->size = key_count(keys, "rope.dimension_count_swa", rope->size, MAX_HEAD_SIZE);
    if (keys->hparams->architecture->has_local_rope)
        *rope = (struct rope){rope->size,           key_factor(keys, "rope.freq_base_swa", 10000),
                              .factor = 1,          .gain = 1,
                              .pairs = rope->pairs, .is_local = true};
}

// YaRN sharpens attention by the logarithm of its factor.
static float yarn_gain(const struct rope *rope, float multiplier) {
    return 1 + multiplier * logf(rope->factor);
}
static bool yarn_applies(const struct rope *rope) { return rope->yarn && rope->factor > 1; }
static const float USUAL_YARN_MULTIPLIER = 0.1F;

// Layers with equal RoPE share one, so that a pass computes its angles once.
const struct rope *share_rope(struct hparams *hparams, struct rope rope) {
    for (const struct rope *known = hparams->ropes; known < hparams->ropes + hparams->rope_count; known++)
        if (known->size == rope.size && known->base == rope.base && known->factor == rope.factor &&
            known->gain == rope.gain && known->unscaled_context == rope.unscaled_context &&
            known->yarn == rope.yarn && known->pairs == rope.pairs && known->is_local == rope.is_local)
            return known;
    hparams->largest_rope_size = MAX(hparams->largest_rope_size, rope.size);
    hparams->ropes[hparams->rope_count] = rope;
    return &hparams->ropes[hparams->rope_count++];
}

// At most `rotatable` elements of a head may be rotated. False if the sizes are of no use.
static bool check_heads(struct gguf_keys *keys, const struct layer_spec *spec, int rotatable) {
    key_require(keys, spec->kv_heads > 0 && spec->heads % spec->kv_heads == 0,
                "the head count is not a multiple of the KV head count");
    int least = MIN(spec->key_size, spec->value_size), most = MAX(spec->key_size, spec->value_size);
    key_require(keys, least > 0 && most <= MAX_HEAD_SIZE, "the head size must be from 1 to 4096");
    key_require(keys, spec->rope->size % 2 == 0 && spec->rope->size <= rotatable,
                "the rotated part of a head must be even and fit in the head");
    return !keys->failed;
}

static int64_t kept_positions(const struct state_layout *cache, int64_t length) {
    return cache->window ? MIN(length, cache->window) : length;
}

uint64_t state_bytes(const struct layer_spec *spec, enum state_kind kind, enum kv_type kv, int64_t depth) {
    if (kind == STATE_RECURRENT) return recurrent_state_bytes(spec);
    const struct state_layout *cache = &spec->states[kind];
    return (uint64_t)cache_rows(cache, kept_positions(cache, depth)) * cache->heads *
           kv_row_bytes(cache, cache_type(cache, kv));
}

uint64_t state_read_bytes(const struct layer_spec *spec, enum state_kind kind, enum kv_type kv,
                          int64_t depth) {
    const struct selection *selection = &spec->selection;
    bool selects = leaves_blocks_out(selection, depth);
    if (kind == STATE_INDEX && !selects) return 0;
    bool is_selected = selects && kind == (spec->states[STATE_ENTRIES].heads ? STATE_ENTRIES : STATE_KV);
    int64_t left_out = is_selected ? candidate_blocks(selection, depth) - selection->top_k : 0;
    return state_bytes(spec, kind, kv, depth - left_out * selection->block);
}

// Positions that the first `length` tokens of a sequence see between them.
double positions_seen(const struct state_layout *cache, int64_t length) {
    double growing = (double)kept_positions(cache, length);
    return growing * (growing + 1) / 2 + ((double)length - growing) * growing;
}

void count_attention(struct operator_work *counts, const struct layer_spec *spec, struct pass_size pass,
                     struct attention_arithmetic arithmetic, bool is_expanded) {
    const struct state_layout *cache = &spec->states[STATE_KV];
    struct rows_read rows = {positions_seen(cache, pass.depth + pass.tokens) -
                                 positions_seen(cache, pass.depth),
                             (double)(kept_positions(cache, pass.depth + 1) + pass.tokens - 1)};
    if (lists_rows(spec, pass.depth + pass.tokens)) {
        struct rows_read selected = selected_rows(spec, pass),
                         window = cache->window ? rows : (struct rows_read){0};
        rows = (struct rows_read){selected.seen + window.seen, selected.distinct + window.distinct};
    }
    double scores = rows.seen * pass.sequences * spec->heads;
    counts->bytes += (double)pass.sequences * rows.distinct * cache->heads * kv_row_bytes(cache, pass.kv);
    counts->operations[arithmetic.scores] += 2 * scores * (is_expanded ? spec->key_size : cache->key_size);
    counts->operations[arithmetic.values] +=
        2 * scores * (is_expanded ? spec->value_size : cache->value_size);
}

void add_fp32_attention(struct work_counter *counter, int layer, bool is_expanded) {
    struct operator_work attention = {0};
    count_attention(&attention, &counter->model->hparams.specs[layer], counter->pass,
                    (struct attention_arithmetic){ARITHMETIC_FP32, ARITHMETIC_FP32}, is_expanded);
    count_indexing(&attention, &counter->model->hparams.specs[layer], counter->pass, ARITHMETIC_FP32);
    counter_add_mixing(counter, &counter->sum.attention, attention);
}

// ---- Grouped-query attention, which includes multi-head and multi-query attention

// Files of Gemma 3 27B, which has 62 layers, do not say that it scales by hidden / heads.
static double usual_attention_scale(const struct hparams *hparams, const struct layer_spec *spec) {
    if (hparams->architecture->attention_scale) return hparams->architecture->attention_scale;
    bool is_gemma_27b = strcmp(hparams->architecture->name, "gemma3") == 0 && hparams->layers == 62;
    return 1 / sqrt(is_gemma_27b ? hparams->hidden / spec->heads : spec->key_size);
}

static void gqa_describe(struct gguf_keys *keys, struct layer_spec *spec) {
    read_heads(keys, spec);
    struct rope rope = read_rope(keys, spec->key_size);
    if (spec->states[STATE_KV].window) read_windowed(keys, spec, &rope);
    if (yarn_applies(&rope)) rope.gain *= yarn_gain(&rope, USUAL_YARN_MULTIPLIER);
    spec->rope = share_rope(keys->hparams, rope);
    spec->attention_scale = key_factor(keys, "attention.scale", usual_attention_scale(keys->hparams, spec));
    const struct architecture *architecture = keys->hparams->architecture;
    key_require(keys,
                spec->key_size == spec->value_size ||
                    !(architecture->gates_attention || architecture->norms_values),
                "the keys and values of this architecture must be of one size");
    if (!check_heads(keys, spec, spec->key_size)) return;

    int hidden = keys->hparams->hidden;
    struct extent *extents = spec->extents;
    extents[ROLE_QUERY] =
        matrix_of(hidden, spec->heads * spec->key_size * (1 + architecture->gates_attention));
    extents[ROLE_KEY] = matrix_of(hidden, spec->kv_heads * spec->key_size);
    extents[ROLE_VALUE] = matrix_of(hidden, spec->kv_heads * spec->value_size);
    extents[ROLE_ATTENTION_OUTPUT] = matrix_of(spec->heads * spec->value_size, hidden);
    if (architecture->qk_norm != QK_NORM_NONE) {
        bool is_one_norm = architecture->qk_norm == QK_NORM_ALL_HEADS;
        extents[ROLE_QUERY_NORM] = vector_of((is_one_norm ? spec->heads : 1) * spec->key_size);
        extents[ROLE_KEY_NORM] = vector_of((is_one_norm ? spec->kv_heads : 1) * spec->key_size);
    }
    if (architecture->has_sinks) extents[ROLE_SINKS] = vector_of(spec->heads);

    struct state_layout *cache = &spec->states[STATE_KV];
    *cache = (struct state_layout){spec->kv_heads, spec->key_size, spec->value_size, .window = cache->window};
    indexer_describe(keys, spec);
}

static void gqa_count_work(struct work_counter *counter, int layer) {
    add_fp32_attention(counter, layer, false);
}

// ---- Multi-head latent attention: the cache holds one latent vector and one rotated key for all heads

static void mla_describe(struct gguf_keys *keys, struct layer_spec *spec) {
    read_heads(keys, spec);
    struct rope rope = read_rope(keys, spec->key_size);
    if (keys->hparams->architecture->has_no_rope)
        rope = (struct rope){rope.size, 1, .factor = INFINITY, .gain = 1};
    spec->kv_heads = 1;
    spec->query_rank = key_count(keys, "attention.q_lora_rank", 0, MAX_WIDTH);
    spec->kv_rank = key_count(keys, "attention.kv_lora_rank", REQUIRED, MAX_HEAD_SIZE);
    spec->key_size = key_count(keys, "attention.key_length_mla", spec->key_size, MAX_HEAD_SIZE);
    spec->value_size = key_count(keys, "attention.value_length_mla", spec->value_size, MAX_HEAD_SIZE);
    spec->attention_scale = key_factor(keys, "attention.scale", 1 / sqrt(spec->key_size));
    if (yarn_applies(&rope)) { // DeepSeek sharpens whole scores, not just the rotated elements
        float multiplier = key_factor(keys, "rope.scaling.yarn_log_multiplier", 0);
        if (multiplier == 0 || !keys->hparams->architecture->has_equal_mscales)
            rope.gain *= yarn_gain(&rope, USUAL_YARN_MULTIPLIER) / yarn_gain(&rope, multiplier);
        spec->attention_scale *= powf(rope.gain * yarn_gain(&rope, multiplier), 2);
    }
    spec->temperature = key_factor(keys, "attention.temperature_scale", 0);
    if (spec->temperature)
        spec->temperature_span = key_count(keys, "attention.temperature_length", REQUIRED, INT32_MAX);
    spec->rope = share_rope(keys->hparams, rope);
    if (!check_heads(keys, spec, spec->key_size - 1)) return;

    int hidden = keys->hparams->hidden, heads = spec->heads, rank = spec->kv_rank;
    struct extent *extents = spec->extents;
    if (!spec->query_rank) extents[ROLE_QUERY] = matrix_of(hidden, heads * spec->key_size);
    extents[ROLE_QUERY_DOWN] = matrix_of(hidden, spec->query_rank);
    extents[ROLE_QUERY_RANK_NORM] = vector_of(spec->query_rank);
    extents[ROLE_QUERY_UP] = matrix_of(spec->query_rank, heads * spec->key_size);
    extents[ROLE_KV_DOWN] = matrix_of(hidden, rank + rope.size);
    extents[ROLE_KV_RANK_NORM] = vector_of(rank);
    extents[ROLE_KEY_UP] = matrices_of(spec->key_size - rope.size, rank, heads);
    extents[ROLE_VALUE_UP] = matrices_of(rank, spec->value_size, heads);
    extents[ROLE_ATTENTION_OUTPUT] = matrix_of(heads * spec->value_size, hidden);

    struct state_layout *cache = &spec->states[STATE_KV];
    *cache = (struct state_layout){1, rank + rope.size, rank, cache->window, .value_is_in_key = true};
    if (keys->hparams->architecture->gates_attention)
        extents[ROLE_OUTPUT_GATE] = matrix_of(hidden, heads * spec->value_size);
    indexer_describe(keys, spec);
}

bool mla_expands_cache(const struct layer_spec *spec, struct pass_size pass) {
    int64_t expanded = spec->key_size - spec->rope->size + spec->value_size;
    return pass.sequences == 1 && !lists_rows(spec, pass.depth + pass.tokens) &&
           pass.tokens * (2 * spec->kv_rank - expanded) > spec->kv_rank * expanded;
}

// The up-projections apply either to each cached position or to each new token.
static void mla_count_work(struct work_counter *counter, int layer) {
    const struct layer_spec *spec = &counter->model->hparams.specs[layer];
    struct pass_size pass = counter->pass;
    bool expands = mla_expands_cache(spec, pass);
    enum operator_kind kind = expands ? OPERATOR_ATTENTION : OPERATOR_PROJECTIONS;
    double vectors =
        spec->heads * (expands ? (double)(pass.depth + pass.tokens) : (double)pass.sequences * pass.tokens);
    counter_add_matmul(counter, expands ? ROLE_KEY_EXPAND : ROLE_KEY_UP, layer, kind, spec->heads, vectors);
    counter_add_matmul(counter, ROLE_VALUE_UP, layer, kind, spec->heads, vectors);
    add_fp32_attention(counter, layer, expands);
}

const struct mixer mixers[MIXER_COUNT] = {
    [MIXER_GQA] = {gqa_describe, gqa_count_work},
    [MIXER_MLA] = {mla_describe, mla_count_work},
    [MIXER_COMPRESSED] = {compressed_describe, compressed_count_work},
    [MIXER_DELTA] = {delta_describe, delta_count_work},
    [MIXER_KDA] = {kda_describe, delta_count_work},
};

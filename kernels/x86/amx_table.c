#include "kernels/x86/x86.h"

static const char *const cache_names[KV_TYPE_COUNT] = {"kv_f16", "kv_q8_0"};

_Static_assert(TYPE_COUNT + KV_TYPE_COUNT <= MAX_CHOICES, "each may be a choice");

// Written only while the table is selected.
static struct kernels vectors, tiles;
static int least_tokens[TYPE_COUNT], least_queries[KV_TYPE_COUNT];

// F32 and F16 weights have more bits than a bf16 tile holds.
static bool has_tile_kernel(enum tensor_type type) { return type != TYPE_F32 && type != TYPE_F16; }

static void matmul(const struct matmul *job) {
    (job->tokens >= least_tokens[job->type] ? &tiles : &vectors)->matmul[job->type](job);
}

static const struct kernels *attention_table(enum kv_type kv, int rows) {
    return rows >= least_queries[kv] ? &tiles : &vectors;
}

static struct attention_arithmetic attention_arithmetic(enum kv_type kv, int rows) {
    return attention_table(kv, rows)->attention_arithmetic(kv, rows);
}

static void attention_begin(struct attention *attention, const float *const *queries, float scale) {
    attention_table(attention->kv, attention->rows)->attention_begin(attention, queries, scale);
}

static void attention_update(struct attention *attention, const uint8_t *rows, int position, int count) {
    attention_table(attention->kv, attention->rows)->attention_update(attention, rows, position, count);
}

static void attention_finish(struct attention *attention, float *const *outputs) {
    attention_table(attention->kv, attention->rows)->attention_finish(attention, outputs);
}

static void indexer_scores(struct attention *attention, const struct indexer *job, const uint8_t *rows,
                           int position, int count) {
    attention_table(attention->kv, attention->rows)->indexer_scores(attention, job, rows, position, count);
}

void list_tile_choices(struct isa_choices *choices) {
    for (int type = 0; type < TYPE_COUNT; type++)
        if (has_tile_kernel(type))
            choices->of[choices->count++] =
                (struct isa_choice){.name = type_traits[type].name, .value = UNDECIDED};
    for (int kv = 0; kv < KV_TYPE_COUNT; kv++)
        choices->of[choices->count++] = (struct isa_choice){.name = cache_names[kv], .value = UNDECIDED};
}

void settle_tile_choices(struct kernels *kernels, struct isa_choice *choices) {
    struct kernels pairs = vectors = *kernels;
    install_avx512bf16(&pairs);
    tiles = pairs;
    install_amx_matmuls(&tiles);
    install_amx_attention(&tiles);
    for (int type = 0; type < TYPE_COUNT; type++) {
        if (!has_tile_kernel(type)) continue;
        if (choices->value == UNDECIDED)
            choices->value = tune_matmul(&tiles, &vectors, type, time_stamp_ticks);
        least_tokens[type] = choices++->value;
        kernels->matmul[type] = matmul;
    }
    for (int kv = 0; kv < KV_TYPE_COUNT; kv++) {
        if (choices->value == UNDECIDED)
            choices->value = tune_attention(&tiles, &vectors, kv, time_stamp_ticks);
        least_queries[kv] = choices++->value;
    }
    kernels->attention_arithmetic = attention_arithmetic;
    kernels->attention_begin = attention_begin;
    kernels->attention_update = attention_update;
    kernels->attention_finish = attention_finish;
    kernels->indexer_scores = indexer_scores;
    if (least_tokens[TYPE_BF16] == NEVER) return;
    // Activations are converted before their tokens are counted, so AVX-512 must take them as bf16 too.
    kernels->quantise[TYPE_BF16] = pairs.quantise[TYPE_BF16];
    vectors.matmul[TYPE_BF16] = pairs.matmul[TYPE_BF16];
    kernels->bf16_arithmetic = ARITHMETIC_BF16;
}

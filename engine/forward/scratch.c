#include "engine/forward/pass.h"

enum {
    PANELS_PER_THREAD = 8,
    BLOCK_FLOATS = 1 << 17, // of a block's queries and outputs, which then stay in the L2 cache
};

int sum_groups(const struct hparams *hparams, int threads, int tokens) {
    if (threads == 1 || tokens <= FEW_TOKENS) return 1;
    int64_t wanted = divide_up((int64_t)PANELS_PER_THREAD * PANEL_ROWS * threads, MAX(1, hparams->hidden));
    return (int)MAX(1, MIN(wanted, MIN(hparams->experts_used, MAX_SUM_GROUPS)));
}

int most_block_rows(const struct hparams *hparams) {
    int fitting = BLOCK_FLOATS / (cached_key_size(hparams) + cached_value_size(hparams));
    return MIN(MOST_BLOCK_ROWS, MAX(1, fitting / BAND_ROWS) * BAND_ROWS);
}

// Rows are an odd number of lines apart, so that a column spreads over all sets of a cache.
static struct rows take_rows(struct arena *arena, int64_t count, int64_t width) {
    size_t stride = width ? (divide_up(width, PANEL_ROWS) | 1) * PANEL_ROWS : 0;
    return (struct rows){arena_take(arena, count * stride * sizeof(float)), stride};
}

// Of one token's operand for the role, in the layer where it is largest.
static size_t operand_bytes(const struct model *model, enum role role) {
    size_t most = 0;
    for (int layer = NO_LAYER; layer < model->hparams.layers; layer++) {
        const struct tensor *tensor = model_tensor(model, role, layer);
        most = MAX(most, divide_up(tensor->extent.columns, CHUNK) * chunk_bytes(type_traits[tensor->type]));
    }
    return most;
}

// No step prepares more than three matrices, or the down projections of all experts.
static struct token_buffers take_token_buffers(struct arena *arena, const struct model *model,
                                               size_t tokens) {
    const struct hparams *hparams = &model->hparams;
    size_t operands = hparams->experts_used * operand_bytes(model, ROLE_EXPERT_DOWN) +
                      operand_bytes(model, ROLE_SHARED_DOWN);
    for (int role = ROLE_LM_HEAD; role < ROLE_EXPERT_GATE; role++)
        operands = MAX(operands, 3 * operand_bytes(model, role));
    struct token_buffers buffers = {
        .normed = take_rows(arena, (int64_t)tokens, MAX(hparams->hidden, hparams->query_rank))};
    buffers.operands = arena_take(arena, tokens * operands);
    for (int side = 0; side < 2; side++)
        buffers.expert_operands[side] =
            arena_take(arena, tokens * operand_bytes(model, ROLE_EXPERT_GATE + side));
    buffers.choices = arena_take(arena, tokens * hparams->experts_used * sizeof(int32_t));
    buffers.choice_weights = arena_take(arena, tokens * hparams->experts_used * sizeof(float));
    return buffers;
}

void shared_scratch_place(struct shared_scratch *scratch, struct arena *arena, const struct model *model,
                          const struct context_size *size) {
    const struct hparams *hparams = &model->hparams;
    int64_t batch = size->batch, key_size = cached_key_size(hparams);
    scratch->buffers = take_token_buffers(arena, model, batch);
    scratch->tokens = arena_take(arena, batch * sizeof *scratch->tokens);
    scratch->history = arena_take(arena, sizeof(int32_t) * size->sequences * size->positions);
    scratch->residual = take_rows(arena, batch, hparams->hidden);
    scratch->rotations = take_rows(arena, batch, 2 * hparams->rope_size);
    scratch->queries = take_rows(arena, batch, hparams->heads * hparams->key_size);
    scratch->keys_values = take_rows(arena, batch,
                                     hparams->kv_rank ? key_size + hparams->query_rank
                                                      : hparams->kv_heads * (key_size + hparams->value_size));
    scratch->latent_queries = take_rows(arena, batch, hparams->kv_rank ? hparams->heads * key_size : 0);
    scratch->attended = take_rows(arena, batch, hparams->heads * hparams->value_size);
    int64_t partial_rows =
        SLOTS_PER_WORKER * MIN(most_block_rows(hparams), batch * hparams->heads) + SPREAD_ROWS_PER_THREAD;
    scratch->partial_outputs = take_rows(arena, partial_rows * size->threads, cached_value_size(hparams) + 1);
    scratch->router_logits = take_rows(arena, batch, hparams->experts);
    scratch->hidden =
        take_rows(arena, batch, MAX(hparams->dense_width, hparams->shared_experts * hparams->expert_width));
    scratch->routed_hidden = take_rows(arena, batch * hparams->experts_used, hparams->expert_width);
    scratch->partial_sums =
        take_rows(arena, batch * (sum_groups(hparams, size->threads, size->batch) - 1), hparams->hidden);
    scratch->logits = (struct rows){arena_take(arena, sizeof(float) * size->outputs * hparams->vocabulary),
                                    hparams->vocabulary};
}

static void place_attention(struct worker_scratch *scratch, struct arena *arena,
                            const struct hparams *hparams, enum kv_type kv) {
    int key_size = cached_key_size(hparams), value_size = cached_value_size(hparams);
    size_t longest = sizeof(float) *
                     kv_padded(MAX(MAX(key_size, value_size), MAX(hparams->key_size, hparams->value_size)));
    struct attention *attention = &scratch->attention, *expanded = &scratch->expanded_attention;
    attention->queries = arena_take(arena, MAX_ATTENTION_ROWS * longest);
    attention->outputs = arena_take(arena, MAX_ATTENTION_ROWS * longest);
    attention->keys = arena_take(arena, ATTENTION_BLOCK * longest);
    attention->values = arena_take(arena, ATTENTION_BLOCK * longest);
    *expanded = *attention;
    attention_describe_cache(attention, kv, key_size, value_size, hparams->kv_rank > 0);
    if (!hparams->kv_rank) return;
    attention_describe_cache(expanded, KV_F16, hparams->key_size, hparams->value_size, false);
    scratch->latent_row = arena_take(arena, longest);
    scratch->expanded = take_rows(arena, ATTENTION_BLOCK, hparams->key_size + hparams->value_size);
    scratch->expanded_cache = arena_take(arena, (size_t)ATTENTION_BLOCK * expanded->row_bytes);
}

void worker_scratch_place(struct worker_scratch *scratch, struct arena *arena, const struct model *model,
                          const struct context_size *size, int nodes) {
    const struct hparams *hparams = &model->hparams;
    size_t blocks = divide_up(size->batch, MAX_MATMUL_TOKENS),
           choices = (size_t)size->batch * hparams->experts_used;
    size_t products =
        MAX(blocks * (hparams->heads + 3), hparams->experts + blocks * (hparams->experts_used + 1));
    static const enum role self_prepared[] = {ROLE_KEY_UP, ROLE_VALUE_UP, ROLE_KEY_EXPAND, ROLE_EXPERT_GATE,
                                              ROLE_EXPERT_UP};
    size_t own = 0;
    for (int index = 0; index < COUNT_OF(self_prepared); index++)
        own = MAX(own, operand_bytes(model, self_prepared[index]));
    size_t query_blocks =
        (size_t)size->sequences * hparams->kv_heads + size->batch * hparams->heads / LEAST_BLOCK_ROWS;
    size_t partial_rows = MAX(size->batch, 2 * MIN(size->batch, MAX_MATMUL_TOKENS));
    for (int slot = 0; slot < SLOTS_PER_WORKER; slot++)
        scratch->partial_panels[slot] =
            arena_take(arena, sizeof(struct partial_panel) + partial_rows * PANEL_ROWS * sizeof(float));
    scratch->lots = arena_take(arena, MAX(products, query_blocks) * nodes * sizeof *scratch->lots);
    scratch->query_blocks = arena_take(arena, query_blocks * sizeof *scratch->query_blocks);
    scratch->merged_pieces = arena_take(arena, (size->threads + nodes) * sizeof *scratch->merged_pieces);
    scratch->buffers = take_token_buffers(arena, model, MIN(size->batch, FEW_TOKENS));
    scratch->products = arena_take(arena, products * sizeof(struct product));
    for (int index = 0; index < 2; index++)
        scratch->own_operands[index] = arena_take(arena, own * MAX_MATMUL_TOKENS);
    scratch->gate = arena_take(arena, GATED_FLOATS * sizeof(float));
    scratch->up = arena_take(arena, GATED_FLOATS * sizeof(float));
    scratch->scores = arena_take(arena, 3 * sizeof(float) * hparams->experts);
    scratch->expert_starts = arena_take(arena, (hparams->experts + 1) * sizeof(int32_t));
    scratch->sorted_tokens = arena_take(arena, choices * sizeof(int32_t));
    scratch->sorted_weights = arena_take(arena, choices * sizeof(float));

    place_attention(scratch, arena, hparams, size->kv);
}

uint64_t scratch_bytes(const struct model *model, const struct context_size *size) {
    struct arena shared = {0}, own = {0};
    shared_scratch_place(&(struct shared_scratch){0}, &shared, model, size);
    worker_scratch_place(&(struct worker_scratch){0}, &own, model, size, 1);
    return shared.used + size->threads * round_up((int64_t)own.used, HUGE_PAGE_BYTES);
}

bool plan_memory(const struct model *model, const struct context_size *size, struct memory_limits limits,
                 struct memory_plan *plan, struct error *error) {
    return plan_folding(model, size, scratch_bytes(model, size), limits, plan, error);
}

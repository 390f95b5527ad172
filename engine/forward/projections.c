// The attention half of a layer: the projections into and out of attention, and the new rows of the cache.
#include <string.h>

#include "engine/forward/pass.h"

static void add_projection(struct pass *pass, struct product_list *list, enum role role, struct rows input,
                           struct rows output) {
    if (pass_matrix(pass, role)->pool)
        products_add(pass, list,
                     (struct product){.matrix = pass_matrix(pass, role),
                                      .tokens = pass->tokens,
                                      .input = input,
                                      .destination = into(output)});
}

static void project_inputs(struct pass *pass) {
    const struct hparams *hparams = pass->hparams;
    struct rows normed = pass_normalise(pass, pass->shared->residual, hparams->hidden, ROLE_ATTENTION_NORM);
    struct rows keys = pass->shared->keys_values,
                rest = from_column(keys, hparams->kv_heads * cached_key_size(hparams));
    struct product_list list = products_begin(pass);
    add_projection(pass, &list, ROLE_QUERY, normed, pass->shared->queries);
    add_projection(pass, &list, ROLE_KEY, normed, keys);
    add_projection(pass, &list, ROLE_VALUE, normed, rest);
    add_projection(pass, &list, ROLE_KV_DOWN, normed, keys);
    add_projection(pass, &list, ROLE_QUERY_DOWN, normed, rest);
    products_prepare(pass, &list);
    products_run(pass, list);
    if (hparams->query_rank)
        project(pass, ROLE_QUERY_UP, pass_normalise(pass, rest, hparams->query_rank, ROLE_QUERY_RANK_NORM),
                into(pass->shared->queries));
}

static void rotate(const struct pass *pass, int token, float *values) {
    const float *cosines = row_at(pass->shared->rotations, token);
    int size = pass->hparams->rope_size;
    pass->kernels->rope(pass->hparams->architecture->rope_pairs, values, cosines, cosines + size, size);
}

// Norms and rotates some of a token's heads; all of them, where one norm covers all.
static void position_heads(const struct pass *pass, int token, float *values, struct range heads,
                           enum role norm) {
    const struct hparams *hparams = pass->hparams;
    const float *weights = pass_vector(pass, norm);
    int normed =
        hparams->key_size * (hparams->architecture->head_norm == HEAD_NORM_ALL ? range_length(heads) : 1);
    for (int at = heads.first * hparams->key_size; weights && at < heads.end * hparams->key_size;
         at += normed)
        pass->kernels->rms_norm(values + at, values + at, weights, normed, hparams->norm_epsilon);
    for (int head = heads.first; head < heads.end; head++)
        rotate(pass, token, values + head * hparams->key_size);
}

static void cache_head(const struct pass *pass, int token, int head, const float *key, const float *value) {
    struct token_place place = pass->shared->tokens[token];
    const struct kv_cache *cache = &pass->context->cache;
    kv_row_store(pass->hparams, pass->kernels, cache->kv, key, value,
                 kv_cache_row(cache, pass->layer, place.sequence, head, place.position));
}

// An item is one head of a token's queries or keys, or all that share a norm.
static void grouped_attention(struct pass *pass) {
    const struct hparams *hparams = pass->hparams;
    bool is_one_norm = hparams->architecture->head_norm == HEAD_NORM_ALL;
    int query_items = is_one_norm ? 1 : hparams->heads, key_items = is_one_norm ? 1 : hparams->kv_heads;
    struct range mine = pass_share(pass, pass->tokens * (query_items + key_items));
    for (int index = mine.first; index < mine.end; index++) {
        int token = index / (query_items + key_items), item = index % (query_items + key_items);
        if (item < query_items) {
            position_heads(pass, token, row_at(pass->shared->queries, token),
                           even_part(hparams->heads, item, query_items), ROLE_QUERY_NORM);
            continue;
        }
        float *keys = row_at(pass->shared->keys_values, token),
              *values = keys + hparams->kv_heads * hparams->key_size;
        struct range heads = even_part(hparams->kv_heads, item - query_items, key_items);
        position_heads(pass, token, keys, heads, ROLE_KEY_NORM);
        for (int head = heads.first; head < heads.end; head++)
            cache_head(pass, token, head, keys + head * hparams->key_size,
                       values + head * hparams->value_size);
    }
    pass_barrier(pass);
    attend(pass, (struct heads){pass->shared->queries, hparams->key_size},
           (struct heads){pass->shared->attended, hparams->value_size});
}

static void project_heads(struct pass *pass, enum role role, struct heads input, struct heads output) {
    struct product_list list = products_begin(pass);
    for (int head = 0; head < pass->hparams->heads; head++)
        products_add(pass, &list,
                     (struct product){.matrix = pass_matrix(pass, role),
                                      .copy = head,
                                      .tokens = pass->tokens,
                                      .input = from_column(input.rows, head * input.stride),
                                      .destination = into(from_column(output.rows, head * output.stride))});
    products_run(pass, list);
}

static void cache_latent(const struct pass *pass, int token) {
    const struct hparams *hparams = pass->hparams;
    float *key = row_at(pass->shared->keys_values, token);
    pass->kernels->rms_norm(key, key, pass_vector(pass, ROLE_KV_RANK_NORM), hparams->kv_rank,
                            hparams->norm_epsilon);
    rotate(pass, token, key + hparams->kv_rank);
    cache_head(pass, token, 0, key, NULL);
}

// MLA attends in the latent space: queries go into it through the keys' up-projection, and outputs come out
// through the values', so the cache is never expanded. The rotated part of each vector comes last.
static void latent_attention(struct pass *pass) {
    const struct hparams *hparams = pass->hparams;
    struct heads queries = {pass->shared->queries, hparams->key_size},
                 latent = {pass->shared->latent_queries, cached_key_size(hparams)};
    struct heads attended = {pass->shared->attended, hparams->value_size};
    bool expands = expands_cache(hparams, pass->batch->segment_count, pass->tokens);
    struct range mine = pass_share(pass, pass->tokens * (hparams->heads + 1)); // each query, then the key
    for (int index = mine.first; index < mine.end; index++) {
        int token = index / (hparams->heads + 1), head = index % (hparams->heads + 1);
        if (head == hparams->heads) {
            cache_latent(pass, token);
            continue;
        }
        float *rotated = head_at(queries, token, head + 1) - hparams->rope_size;
        rotate(pass, token, rotated);
        if (!expands)
            memcpy(head_at(latent, token, head) + hparams->kv_rank, rotated,
                   hparams->rope_size * sizeof *rotated);
    }
    if (expands) {
        pass_barrier(pass);
        attend_expanded(pass, queries, attended);
        return;
    }
    project_heads(pass, ROLE_KEY_UP, queries, latent);
    attend(pass, latent, latent);
    project_heads(pass, ROLE_VALUE_UP, latent, attended);
}

void attention_block(struct pass *pass) {
    pass_charge(pass, OPERATOR_PROJECTIONS);
    project_inputs(pass);
    if (pass->hparams->kv_rank)
        latent_attention(pass);
    else
        grouped_attention(pass);
    project(pass, ROLE_ATTENTION_OUTPUT, pass->shared->attended, into_residual(pass));
}

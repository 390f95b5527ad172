// Each kind of residual, and the n-gram table that adds to one: their hyperparameters and tensors.
#include "engine/model/internal.h"

enum { MAX_NGRAM_TAPS = 8 };

static void read_integers(struct gguf_keys *keys, const char *key, int count, uint64_t *integers) {
    const struct gguf_value *value = key_value(keys, key);
    key_require(keys, value && value->kind != GGUF_STRING && value->count >= (uint64_t)count,
                "the n-gram table's multipliers, offsets or sizes are missing or too few");
    for (int index = 0; !keys->failed && index < count; index++)
        integers[index] = gguf_unsigned(value, index);
}

static void read_ngrams(struct gguf_keys *keys) {
    struct hparams *hparams = keys->hparams;
    struct ngram_hash *hash = &hparams->ngrams;
    hash->longest = key_count(keys, "ple.ngram_size", REQUIRED, MAX_NGRAM);
    hash->heads_per_length =
        key_count(keys, "ple.heads_per_ngram", REQUIRED, MAX_NGRAM_HEADS / MAX(1, hash->longest - 1));
    hash->heads = (hash->longest - 1) * hash->heads_per_length;
    hash->end_token = key_count(keys, "ple.eos_token_id", 0, INT32_MAX);
    int width = key_count(keys, "embedding_length_per_layer_input", REQUIRED, MAX_WIDTH);
    key_require(keys, hash->heads * width == hparams->hidden,
                "the n-gram heads together must be as wide as the model");
    read_integers(keys, "ple.layer_multipliers", hash->longest, hash->multipliers);
    read_integers(keys, "ple.head_offsets", hash->heads, hash->first_rows);
    read_integers(keys, "ple.head_vocab_sizes", hash->heads, hash->row_counts);

    enum { MOST_ROWS = 1 << 30 };
    const struct gguf_tensor *table =
        gguf_find_tensor(keys->gguf, "per_layer_token_embd.weight"); // which is padded
    uint64_t rows = table ? MIN(table->dimensions[1], MOST_ROWS) : 0;
    for (int head = 0; head < hash->heads; head++) {
        key_require(keys,
                    hash->row_counts[head] > 0 &&
                        MAX(hash->first_rows[head], hash->row_counts[head]) < MOST_ROWS - PANEL_ROWS,
                    "an n-gram head's part of the table is empty or too large");
        rows = MAX(rows, hash->first_rows[head] + hash->row_counts[head]);
    }
    if (!keys->failed) hparams->extents[ROLE_NGRAM_TABLE] = matrix_of(width, (int)rows);
}

static void describe_ngram_layer(struct gguf_keys *keys, struct layer_spec *spec) {
    int hidden = keys->hparams->hidden, width = keys->hparams->streams * hidden;
    int taps = key_count(keys, "ple.conv_kernel", REQUIRED, MAX_NGRAM_TAPS);
    struct extent *extents = spec->extents;
    extents[ROLE_NGRAM_KEY] = matrix_of(hidden, width);
    extents[ROLE_NGRAM_VALUE] = matrix_of(hidden, hidden);
    extents[ROLE_NGRAM_KEY_NORM] = extents[ROLE_NGRAM_QUERY_NORM] = extents[ROLE_NGRAM_FILTER_NORM] =
        vector_of(width);
    extents[ROLE_NGRAM_FILTER] = matrix_of(taps, width);
    spec->states[STATE_NGRAM] =
        (struct state_layout){1, width, .window = (taps - 1) * keys->hparams->ngrams.longest + 1,
                              .value_is_in_key = true, .is_f16 = true};
}

static void read_gated(struct gguf_keys *keys) {
    struct hparams *hparams = keys->hparams;
    hparams->streams = key_count(keys, "hyper_connection.count", REQUIRED, MAX_HYPER_STREAMS);
    int width = hparams->streams * hparams->hidden,
        rank = key_count(keys, "hyper_connection.low_rank", REQUIRED, MAX_WIDTH);
    hparams->extents[ROLE_FINAL_NORM] = vector_of(width);
    hparams->extents[ROLE_FFN_MIX] = matrix_of(width, rank);
    hparams->extents[ROLE_FFN_MIX_UP] = matrix_of(rank, width);
    const struct gguf_value *layers = key_value(keys, "ple.layers");
    if (!layers || !layers->count) return;
    key_require(keys, layers->count == 1, "only one layer may read the n-gram table");
    read_ngrams(keys);
}

static void describe_gated(struct gguf_keys *keys, struct layer_spec *spec) {
    const struct hparams *hparams = keys->hparams;
    struct extent *extents = spec->extents;
    extents[ROLE_ATTENTION_NORM] = extents[ROLE_FFN_NORM] = hparams->extents[ROLE_FINAL_NORM];
    extents[ROLE_MIXER_MIX] = extents[ROLE_FFN_MIX] = hparams->extents[ROLE_FFN_MIX];
    extents[ROLE_MIXER_MIX_UP] = extents[ROLE_FFN_MIX_UP] = hparams->extents[ROLE_FFN_MIX_UP];
    extents[ROLE_MIXER_MIX_WRITE] = extents[ROLE_FFN_MIX_WRITE] =
        matrix_of(hparams->streams * hparams->hidden, hparams->streams);
    if (hparams->ngrams.heads && gguf_unsigned(key_value(keys, "ple.layers"), 0) == (uint64_t)keys->layer)
        describe_ngram_layer(keys, spec);
}

void residual_read_keys(struct gguf_keys *keys) {
    struct hparams *hparams = keys->hparams;
    struct extent *extents = hparams->extents;
    hparams->streams = 1;
    extents[ROLE_FINAL_NORM] = vector_of(hparams->hidden);
    if (hparams->architecture->residual == RESIDUAL_CHECKPOINTS) {
        hparams->checkpoint_period = key_count(keys, "attn_res.block_size", REQUIRED, MAX_LAYERS);
        hparams->streams += (int)divide_up(hparams->layers, hparams->checkpoint_period);
        key_require(keys, hparams->streams <= MAX_STREAMS, "the residual has more than 15 checkpoints");
        extents[ROLE_FFN_SCORE] = vector_of(hparams->hidden);
    }
    if (hparams->architecture->residual == RESIDUAL_GATED) read_gated(keys);
    if (hparams->architecture->residual != RESIDUAL_HYPER) return;
    int streams = hparams->streams = key_count(keys, "hyper_connection.count", REQUIRED, MAX_HYPER_STREAMS);
    key_require(keys, streams > 1, "hyper-connections need at least two streams");
    hparams->sinkhorn_rounds = key_count(keys, "hyper_connection.sinkhorn_iterations", REQUIRED, 1000);
    hparams->mix_epsilon = key_factor(keys, "hyper_connection.epsilon", 0);
    if (hparams->architecture->mixer != MIXER_COMPRESSED) return; // others give the LM head the streams' mean
    extents[ROLE_FFN_MIX] = matrix_of(streams * hparams->hidden, streams);
    extents[ROLE_FFN_MIX_BIAS] = vector_of(streams);
    extents[ROLE_FFN_MIX_SCALES] = vector_of(1);
}

void residual_describe(struct gguf_keys *keys, struct layer_spec *spec) {
    const struct hparams *hparams = keys->hparams;
    struct extent *extents = spec->extents;
    if (hparams->architecture->residual == RESIDUAL_GATED) {
        describe_gated(keys, spec);
        return;
    }
    extents[ROLE_ATTENTION_NORM] = extents[ROLE_FFN_NORM] = vector_of(hparams->hidden);
    if (hparams->architecture->has_post_norms)
        extents[ROLE_POST_MIXER_NORM] = extents[ROLE_POST_FFN_NORM] = vector_of(hparams->hidden);
    if (hparams->architecture->scales_layers) extents[ROLE_LAYER_SCALE] = vector_of(1);
    if (hparams->checkpoint_period)
        extents[ROLE_MIXER_SCORE] = extents[ROLE_FFN_SCORE] = vector_of(hparams->hidden);
    if (hparams->architecture->residual != RESIDUAL_HYPER) return;
    int streams = hparams->streams, mixes = (2 + streams) * streams;
    extents[ROLE_MIXER_MIX] = extents[ROLE_FFN_MIX] = matrix_of(streams * hparams->hidden, mixes);
    extents[ROLE_MIXER_MIX_BIAS] = extents[ROLE_FFN_MIX_BIAS] = vector_of(mixes);
    extents[ROLE_MIXER_MIX_SCALES] = extents[ROLE_FFN_MIX_SCALES] = vector_of(3);
}

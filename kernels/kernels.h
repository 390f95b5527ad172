// The table of kernels, and how one is selected. Kernels allocate nothing, start no threads and do no I/O.
#pragma once

#include "common/error.h"
#include "kernels/formats/formats.h"

enum { MAX_MATMUL_TOKENS = 128, MAX_GROUPS = CHUNK / 16 };

// A matmul's input, quantised to suit one type of weights: [chunks of 256 columns][tokens].
struct activations {
    uint8_t *chunks;     // of the first token
    size_t chunk_stride; // bytes from one chunk of a token to its next
};

// For float weights a chunk is 256 floats, or 256 bf16 where the ISA multiplies those. For the others:
struct int8_chunk {
    _Alignas(CACHE_LINE) int8_t values[CHUNK]; // so that no row of an AMX tile crosses a cache line
    union {                                    // for each group of the weights
        int32_t biases[MAX_GROUPS];            // -zero * the sum of its values
        float sums[MAX_GROUPS];                // with small blocks' minimums: that sum, scaled
        int16_t integer_sums[MAX_GROUPS];      // with super-blocks' minimums: that sum
    };
    float scales[CHUNK / SPAN]; // one for each block of the weights
};

INLINE size_t chunk_bytes(struct type_traits type) {
    return is_quantised(type) ? sizeof(struct int8_chunk) : CHUNK * sizeof(float);
}

// Whether activations quantised for one type serve the other too.
INLINE bool shares_activations(enum tensor_type left, enum tensor_type right) {
    struct type_traits a = type_traits[left], b = type_traits[right];
    return is_quantised(a) ? a.block == b.block && a.group == b.group && a.zero == b.zero &&
                                 has_codebook(a) == has_codebook(b)
                           : left == right;
}

// Token t's result goes to row `token_rows[t]` of `values`, as scale * token_weights[t] * (result + bias).
struct destination {
    float *values;
    size_t stride;
    const int32_t *token_rows;  // NULL: row t
    const float *token_weights; // NULL: 1
    const float *bias;          // may be NULL
    float scale;
    bool accumulates;
};

struct byte_range {
    const uint8_t *start;
    int bytes;
};

// Weights [rows][columns] times activations [tokens][columns]. With one token it is a GEMV.
struct matmul {
    enum tensor_type type;
    const uint8_t *panels;
    const uint8_t *next_panels;   // of this thread's next matmul, to prefetch; may be NULL
    struct byte_range next_input; // that matmul's activations, where they are worth prefetching too
    int rows, columns, tokens;
    struct activations activations;
    struct destination destination;
};

enum {
    MAX_ATTENTION_ROWS = 512,
    ATTENTION_STEP = 32,  // the cache is read in whole steps of this many positions
    ATTENTION_BLOCK = 64, // positions that a kernel converts at a time
};

struct listed_rows {
    const uint8_t *const *rows;
    int count;
};

// Flash attention of some queries over the cache of one KV head. The online softmax works in base 2.
struct attention {
    enum kv_type kv;
    int key_size, value_size;
    int row_bytes;                  // of one position in the cache, which starts with its key
    int value_offset, value_stored; // bytes before the vector that holds the value, and that vector's size
    int rows;                       // queries
    int window;                     // a query sees positions (its own - window, its own]
    int32_t positions[MAX_ATTENTION_ROWS];
    float maximums[MAX_ATTENTION_ROWS], sums[MAX_ATTENTION_ROWS];
    // Scratch in the kernel's own layout, of padded vectors: one for each row, rounded up to 32 rows...
    float *queries, *outputs;
    float *keys, *values;        // ...and one for each position of a block
    struct listed_rows upcoming; // to prefetch, where the next rows do not follow these in memory
};

// Under MLA the value is the start of the key, and the cache holds only that.
static inline void attention_describe_cache(struct attention *attention, enum kv_type kv, int key_size,
                                            int value_size, bool value_is_in_key) {
    attention->kv = kv;
    attention->key_size = key_size;
    attention->value_size = value_size;
    attention->value_offset = value_is_in_key ? 0 : kv_vector_bytes(kv, key_size);
    attention->value_stored = value_is_in_key ? key_size : value_size;
    attention->row_bytes = attention->value_offset + kv_vector_bytes(kv, attention->value_stored);
    attention->window = INT32_MAX;
    attention->upcoming = (struct listed_rows){0};
}

// The lightning indexer: for each token, a position scores the sum over heads of weight * ReLU(query . key).
// It works in a struct attention that describes the keys' cache, with values of size 0 in the keys.
struct indexer {
    int heads, tokens;    // tokens * indexer_rows(heads) is at most MAX_ATTENTION_ROWS
    const float *queries; // [tokens][heads][key size]
    const float *weights; // [tokens][heads]
    float *scores;        // [tokens][positions], with no causal mask
    size_t query_stride, weight_stride, score_stride;
    bool is_linear; // no ReLU, weights or sum: the scores are [tokens * heads][positions] of query . key
};

INLINE int indexer_rows(int heads) { return (int)round_up(heads, 32); }

// Whether several tokens' heads share a tile of queries.
INLINE bool indexer_packs_tokens(const struct indexer *job) { return job->is_linear || job->heads <= 16; }

// The rows of attention from one token's heads to the next's.
INLINE int indexer_token_rows(const struct indexer *job) {
    return indexer_packs_tokens(job) ? job->heads : indexer_rows(job->heads);
}

static const float LOWEST_SCORE = -1e30F; // finite, so that a row that sees nothing yields no NaN

// gpt-oss's clamped SwiGLU is gate * sigmoid(SLOPE * gate) * (up + 1), with both inputs limited.
static const float CLAMPED_SWIGLU_LIMIT = 7, CLAMPED_SWIGLU_SLOPE = 1.702F;
// DeepSeek-V4's limited SwiGLU caps the gate, and the up projection on both sides.
static const float SWIGLU_LIMIT = 10;
// Kimi K3's SiTU is gate * sigmoid(gate) * up with both linear factors capped softly, as cap * tanh(x / cap).
static const float SITU_GATE_CAP = 4, SITU_UP_CAP = 25;
// GELU's tanh form is x * sigmoid(x * (LINEAR + CUBIC * x * x)).
static const float GELU_LINEAR = 1.5957691216F, GELU_CUBIC = 0.0713548163F;

// A causal depthwise convolution and then SiLU, in place, over consecutive tokens of one sequence.
struct convolution {
    int channels, taps, tokens;
    const float *weights; // [taps][channels]; the last tap meets the token itself
    float *past;          // [taps - 1][channels]: the inputs before these, oldest first, which it updates
    float *values;        // [tokens][channels]
    size_t weight_stride, past_stride, stride;
};

// The gated delta rule for one value head, over consecutive tokens of one sequence. With the query q and the
// key k scaled to unit length, and a state S of [key channels][value channels], each token does
//
//     S = exp(log decay) S;    S += k (beta (v - k S));    output = q S / sqrt(size)
struct delta_rule {
    int size, tokens;
    float epsilon;                        // added to the squared length of a query or key
    float *state;                         // in strips of value channels: [strips][size][SPAN]
    const float *queries, *keys, *values; // each [tokens][size], with `stride`
    const float *log_decays;              // [tokens][1], or [tokens][size] by key channel
    const float *betas;                   // [tokens][1]
    bool decays_by_channel;
    float *outputs; // [tokens][size]; may be `values`
    size_t stride, decay_stride, beta_stride, output_stride;
    struct range columns; // unless it is empty, only these value channels, which are whole strips
};

INLINE struct range delta_columns(const struct delta_rule *job) {
    return job->columns.end ? job->columns : (struct range){0, job->size};
}

INLINE void prefetch_bytes(const uint8_t *memory, int bytes) {
    for (int offset = 0; offset < bytes; offset += CACHE_LINE) __builtin_prefetch(memory + offset);
}

typedef void matmul_kernel(const struct matmul *job);

struct kernels {
    const char *isa;
    const char *variant;             // the ISA with every choice fixed, which selects the same kernels again
    const char *caveat;              // a sentence on why their speed may understate the CPU, or NULL
    enum arithmetic bf16_arithmetic; // that bf16 weights run in

    // Writes one token's activations for weights of `type`.
    void (*quantise[TYPE_COUNT])(enum tensor_type type, const float *values, int columns,
                                 struct activations activations);
    matmul_kernel *matmul[TYPE_COUNT];

    // `out` may be `values`.
    void (*rms_norm)(float *out, const float *values, const float *weights, int count, float epsilon);
    // values[i] = values[i] * cosines[i] + values[its pair] * sines[i]
    void (*rope)(enum rope_pairs pairs, float *values, const float *cosines, const float *sines, int count);
    void (*glu)(enum glu kind, float *out, const float *gate, const float *up, int count);
    // out = keep * out + factor * values
    void (*axpby)(float *out, float keep, const float *values, float factor, int count);
    // values = 2^(factor * values + offset)
    void (*exp2)(float *values, float factor, float offset, int count);
    void (*store_kv)(enum kv_type kv, const float *values, int count, uint8_t *stored);
    void (*load_kv)(enum kv_type kv, const uint8_t *stored, int count, float *values);

    void (*convolve)(const struct convolution *job);
    void (*delta_rule)(const struct delta_rule *job);

    struct attention_arithmetic (*attention_arithmetic)(enum kv_type kv, int rows);
    void (*attention_begin)(struct attention *attention, const float *const *queries, float scale);
    // Adds `count` positions to the online softmax. `rows` is the cache at `position`, a multiple of
    // ATTENTION_STEP.
    void (*attention_update)(struct attention *attention, const uint8_t *rows, int position, int count);
    // Writes each row's normalised output, and leaves its softmax denominator as sums * 2^maximums.
    void (*attention_finish)(struct attention *attention, float *const *outputs);

    // After indexer_begin, scores `count` positions. `rows` is the cache at `position`, as above.
    void (*indexer_scores)(struct attention *attention, const struct indexer *job, const uint8_t *rows,
                           int position, int count);
    // Lists the places of the `wanted` highest scores in ascending order, or all if there are fewer, and
    // returns how many. Of equal scores the earlier wins; NaN counts as infinite.
    int (*top_k)(const float *scores, int count, int wanted, int32_t *chosen);
};

void indexer_begin(const struct kernels *kernels, struct attention *attention, const struct indexer *job);

// attention_update over rows of the cache that lie anywhere, all of which every query sees. It overwrites the
// queries' positions. `gathered` is scratch for ATTENTION_BLOCK rows.
void attention_update_listed(const struct kernels *kernels, struct attention *attention,
                             const uint8_t *const *rows, int count, uint8_t *gathered);

// The table for an ISA name, or for NULL the fastest that this CPU and OS support.
// An unknown name is STATUS_BAD_INPUT; one that cannot run here is STATUS_UNABLE.
// The name may fix choices, as in `avx512:dot=bf16`; the rest are measured, once.
const struct kernels *kernels_select(const char *isa, struct error *error);

// The names of the tables in this binary, slowest first; NULL past the last.
const char *kernels_isa_at(int index);

// Names with fixed choices, which between them run all the kernels in this binary; NULL past the last.
const char *kernels_variant_at(int index);

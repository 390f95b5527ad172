// What the files of engine/forward share.
#pragma once

#include <stdatomic.h>

#include "engine/forward/forward.h"
#include "engine/memory/memory.h"
#include "engine/schedule/schedule.h"
#include "runtime/runtime.h"

// ---- The memory that a forward pass works in, laid out once for a context's largest batch.

enum {
    FEW_TOKENS = 4,       // up to here every worker repeats the small steps, which saves their barriers
    MAX_SUM_GROUPS = 8,   // separate sums that the experts of a layer may add into
    GATED_FLOATS = 32768, // of the gate, or the up projection, that a worker holds before activating them
    LEAST_BLOCK_ROWS = 8, // queries that attend together
    BAND_ROWS = 32,       // of which a prompt's blocks are a multiple
    MOST_BLOCK_ROWS = 256,
    SPREAD_ROWS_PER_THREAD = 256, // outputs of attention over one node's part of a context
};

// A row of floats for each token.
struct rows {
    float *values;
    size_t stride;
};

static inline float *row_at(struct rows rows, int64_t row) { return rows.values + row * rows.stride; }
static inline struct rows from_column(struct rows rows, int column) {
    return (struct rows){rows.values + column, rows.stride};
}

// What a step that handles each token by itself writes. A worker has its own for few tokens.
struct token_buffers {
    struct rows normed;
    uint8_t *operands;
    uint8_t
        *expert_operands[2]; // for gate and up, [tokens][chunks]: each expert copies its own tokens from them
    int32_t *choices;        // [tokens][experts used]
    float *choice_weights;   // the same
};

struct token_place {
    int32_t id, sequence, position;
};

struct shared_scratch {
    struct token_buffers buffers;
    struct token_place *tokens;
    int32_t *history; // [sequences][positions]: token ids, or -1 where the cache was filled
    struct rows residual;
    struct rows rotations; // cosines, then sines
    struct rows queries;   // [heads][key size]
    struct rows
        keys_values; // all keys, then all values; under MLA the latent vector, then the low-rank query
    struct rows latent_queries;  // MLA: [heads][cached key size], which attention overwrites with its output
    struct rows attended;        // [heads][value size]
    struct rows partial_outputs; // of attention over part of a context: the output, then its log denominator
    struct rows router_logits;
    struct rows hidden;        // of dense or shared experts
    struct rows routed_hidden; // a row for each token and choice, sorted by expert
    struct rows partial_sums;  // [sum groups - 1][tokens]
    struct rows logits;
};

// What a worker leaves of a panel that it shares with others.
struct partial_panel {
    atomic_int units_done;               // of the whole panel, counted in its first piece
    _Alignas(CACHE_LINE) float values[]; // [gate, up][tokens][PANEL_ROWS]
};

// Row r of a segment is head r % group of its token r / group, where a group of heads shares a KV head.
struct query_block {
    int sequence, first_token, kv_head;
    struct range rows;
};

struct product;

struct worker_scratch {
    struct partial_panel *partial_panels[SLOTS_PER_WORKER]; // which other workers read
    struct lot *lots;
    struct query_block *query_blocks;
    const float **merged_pieces; // of one block
    struct token_buffers buffers;
    struct product *products;
    uint8_t *own_operands[2]; // for a product that the worker prepares itself, and for its up projection
    float *gate, *up;
    float *scores;          // [3][experts] of one token
    int32_t *expert_starts; // [experts + 1] into the next two
    int32_t *sorted_tokens;
    float *sorted_weights;
    struct attention attention;

    // For MLA's expansion of one block of the cache
    struct attention expanded_attention;
    float *latent_row;
    struct rows expanded; // a key, then a value
    uint8_t *expanded_cache;
};

// Among how many sums the experts' outputs are spread. With many tokens, a thread that takes more rows of
// fewer experts reads fewer operands; with few, that would not pay for the barrier.
int sum_groups(const struct hparams *hparams, int threads, int tokens);

// The most queries that attend together.
int most_block_rows(const struct hparams *hparams);

void shared_scratch_place(struct shared_scratch *scratch, struct arena *arena, const struct model *model,
                          const struct context_size *size);
void worker_scratch_place(struct worker_scratch *scratch, struct arena *arena, const struct model *model,
                          const struct context_size *size, int nodes);
uint64_t scratch_bytes(const struct model *model, const struct context_size *size);

// ---- One worker's view of a forward pass. Every worker runs the same steps in the same order, takes a share
// of each, and meets the others at the barrier that ends it.

// What belongs to one worker from pass to pass.
struct seat {
    struct arena arena;
    struct worker_scratch scratch;
    double finished;  // its last pass
    struct work work; // every worker's seconds; the counts are on worker 0
    double weight_bytes, local_weight_bytes;
    char padding[2 * CACHE_LINE];
};

struct sequence {
    int length;
    int longest; // since it was last empty; windowed layers have overwritten what lies far before it
};

struct context {
    const struct weights *weights;
    const struct kernels *kernels;
    struct context_size size;
    struct kv_cache cache;
    struct arena arena;
    struct shared_scratch shared;
    struct seat *seats;
    struct sequence *sequences;
    double *frequencies; // of RoPE, in radians a position, for each pair
    const struct routing *routing;
    struct observer observer;
    uint64_t tokens_run;
};

// A team narrower than the context spreads over the seats, so that each worker's is on or near its node.
static inline struct seat *seat_of(const struct context *context, int worker, int workers) {
    return &context->seats[even_part(context->size.threads, worker, workers).first];
}

struct batch {
    struct context *context;
    const struct segment *segments;
    int segment_count, tokens, outputs;
    double started;
};

struct pass {
    struct worker *worker;
    const struct batch *batch;
    const struct context *context;
    const struct hparams *hparams;
    const struct kernels *kernels;
    const struct shared_scratch *shared;
    struct seat *seat;
    struct worker_scratch *own;
    struct work *work;
    int layer;
    int tokens; // in the residual; after the last attention, those that get logits
    enum operator_kind charged;
    double charged_until;
    double share; // of the team that this worker is
};

static inline const struct matrix *pass_matrix(const struct pass *pass, enum role role) {
    return &pass->context->weights->pools.matrices[pass->layer + 1][role];
}

static inline const float *pass_vector(const struct pass *pass, enum role role) {
    return pass->context->weights->vectors[pass->layer + 1][role];
}

static inline bool pass_counts(const struct pass *pass) { return pass->worker->index == 0; }

static inline struct range pass_share(const struct pass *pass, int count) {
    return even_part(count, pass->worker->index, pass->worker->count);
}

// Time goes to `kind` from now on.
void pass_charge(struct pass *pass, enum operator_kind kind);
void pass_barrier(struct pass *pass);
void pass_observe(const struct pass *pass, const void *address, size_t bytes);

// A step that handles `items` one by one. For few tokens every worker does them all into its own buffers and
// needs no barrier; for more, each does its share into the shared ones.
struct token_step {
    struct range items;
    const struct token_buffers *buffers;
};

struct token_step token_step_begin(const struct pass *pass, int items);
void token_step_end(struct pass *pass);

// The RMS norm of the first `columns` of each token's row.
struct rows pass_normalise(struct pass *pass, struct rows input, int columns, enum role weights);

// ---- Rotary position embedding: the angle that each pair of a head turns by.

// Radians a position for each pair, in a context of `positions`. The caller frees them.
double *rope_frequencies(const struct weights *weights, int positions);

// Writes the cosines and then the sines that the rotate kernel takes, rope_size of each.
void rope_rotation(const struct hparams *hparams, const double *frequencies, int position, float *rotation);

// ---- Attention of a batch's queries over the KV cache, shared out over the team.

// A vector for each token and head.
struct heads {
    struct rows rows;
    int stride;
};

static inline float *head_at(struct heads heads, int token, int head) {
    return row_at(heads.rows, token) + head * heads.stride;
}

// The batch's own keys are in the cache. `outputs` may be `queries`. Waits for the team.
void attend(struct pass *pass, struct heads queries, struct heads outputs);

// The same for an MLA batch of one sequence, with queries and outputs outside the latent space.
void attend_expanded(struct pass *pass, struct heads queries, struct heads outputs);

// ---- Chooses each token's experts.

// Leaves the choices sorted by expert in the worker's expert_starts, sorted_tokens and sorted_weights.
void route_tokens(struct pass *pass, struct rows normed);

// ---- The forward pass, for every architecture.

// A team job. The argument is a struct batch whose tokens are in the context's shared scratch.
void forward_pass(struct worker *worker, void *argument);

// ---- Matrix products, shared out over the team. A step lists its products, prepares their operands, and
// runs them.

// An operand, and which of its chunks are filled in.
struct staged_operand {
    struct activations activations;
    struct range ready;
};

struct product {
    const struct matrix *matrix;
    const struct matrix *up; // if not NULL, the result is activation(matrix) * up
    int copy, tokens;
    struct rows input;
    const int32_t *input_rows;  // NULL: token t reads row t
    const uint8_t *prepared[2]; // if not NULL, all rows of `input` as operands already, [rows][chunks]
    struct staged_operand *operands[2]; // for `matrix` and `up`; NULL: whoever runs it stages its own
    struct staged_operand staged[2];    // what those point to, unless another product has the same operand
    struct destination destination;
};

// Side 0 is `matrix` and side 1 is `up`.
static inline const struct matrix *product_matrix(const struct product *product, int side) {
    return side ? product->up : product->matrix;
}

static inline enum tensor_type product_type(const struct product *product, int side) {
    return product_matrix(product, side)->pool->tensor->type;
}

static inline bool product_shares_operand(const struct product *product, int side) {
    return side == 1 && shares_activations(product_type(product, 0), product_type(product, 1));
}

static inline int product_sides(const struct product *product) { return product->up ? 2 : 1; }

static inline struct extent product_extent(const struct product *product) {
    return product->matrix->pool->tensor->extent;
}

static inline struct range product_chunks(const struct product *product) {
    return (struct range){0, (int)divide_up(product_extent(product).columns, CHUNK)};
}

// Gives one side's operand its place at `memory`, and returns its size.
size_t product_place_operand(struct product *product, int side, uint8_t *memory);

// Fills in some tokens of a placed operand, which then counts as ready: the caller sees to the others.
void product_prepare_tokens(const struct pass *pass, const struct product *product, int side,
                            struct range tokens);

// Fills in those of `chunks` that are not ready.
void product_need_chunks(const struct pass *pass, const struct product *product, int side,
                         struct range chunks);

struct product_list {
    struct product *products;
    int count;
};

static inline struct product_list products_begin(const struct pass *pass) {
    return (struct product_list){pass->own->products, 0};
}

static inline struct destination into(struct rows rows) {
    return (struct destination){.values = rows.values, .stride = rows.stride, .scale = 1};
}

// Adds the product, in blocks of tokens that a kernel takes, and counts its work.
void products_add(struct pass *pass, struct product_list *list, struct product product);

// Prepares every token once, for products that each take a few of them. It is ready after products_prepare.
void product_prepare_all(const struct pass *pass, struct product *product);

// Prepares the operands of the list so far, each once, for products that many workers will share. For few
// tokens it only places them: each worker prepares the columns that it comes to multiply.
void products_prepare(struct pass *pass, struct product_list *list);

// Runs products that write to separate places, and waits for the team.
void products_run(struct pass *pass, struct product_list list);

// The same for prepared products that all add to the residual.
void products_run_summed(struct pass *pass, struct product_list list);

// The whole step for one matrix.
void project(struct pass *pass, enum role role, struct rows input, struct destination destination);

// ---- One worker's calls of the matrix kernels.

// Part of a matrix that lies on one node: whole panels, or some columns of one.
struct portion {
    struct range panels, columns;
};

static inline struct portion whole_panels(const struct product *product, struct range panels) {
    return (struct portion){panels, {0, product_extent(product).columns}};
}

static inline int rows_in_panels(const struct product *product, struct range panels) {
    return MIN(product_extent(product).rows, panels.end * PANEL_ROWS) - panels.first * PANEL_ROWS;
}

// A panel is cut between chunks. The routers are F32 with very few panels, so that type is cut finer.
static inline int cut_columns(enum tensor_type type) { return type == TYPE_F32 ? CHUNK / 4 : CHUNK; }

const uint8_t *portion_weights(const struct product *product, int side, struct portion portion);

// `to` holds the place of the portion's first row, and accumulates if columns are left out. The bias goes
// with the first column. `next` is what the worker reads afterwards, or NULL.
void multiply_portion(struct pass *pass, const struct product *product, int side, struct portion portion,
                      struct destination to, const uint8_t *next);

// Takes whole panels to the product's own destination, activated if it is gated.
void multiply_panels(struct pass *pass, const struct product *product, struct range panels,
                     const uint8_t *next);

// Runs a product with placed operands on this worker alone.
void product_run_alone(struct pass *pass, const struct product *product);

// ---- The two halves of a layer. Each adds its output to the residual.

void attention_block(struct pass *pass);
void feed_forward_block(struct pass *pass);

static inline struct destination into_residual(const struct pass *pass) {
    return (struct destination){.values = pass->shared->residual.values,
                                .stride = pass->shared->residual.stride,
                                .scale = pass->hparams->residual_scale,
                                .accumulates = true};
}

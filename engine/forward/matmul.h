// Matmuls, shared out over the team. A step lists its matmuls, quantises their inputs, and runs them.
#pragma once

#include "engine/forward/pass.h"

// The most matrices in one step, other than experts' and those that take a mixer's input. Scratch is
// sized for it, and the list checks it.
enum { STEP_MATRICES = 3 };

// Activations, and which of their chunks have been quantised so far.
struct quantised_input {
    struct activations activations;
    struct range ready;
};

// One matrix times `input`; or two, a gate and an up projection, and then the GLU of both.
struct matmul_op {
    const struct matrix *matrices[2];
    int copy, tokens;
    struct rows input;
    const int32_t *input_rows; // NULL: token t reads row t
    struct destination destination;
    // The next op's quantised input, if that is an expert: a worker reads all of it for only a few panels.
    struct byte_range next_input;
    int first_token;                        // of those that were listed, where they were cut
    int heads, input_stride, output_stride; // where each head has a copy, for its own columns; else 0

    // For each matrix:
    const uint8_t *quantised_rows[2];  // if not NULL, all rows of `input` quantised already, [rows][chunks]
    struct quantised_input *inputs[2]; // NULL: whoever runs it quantises for itself
    struct quantised_input owned[2];   // what those point to, unless another op has the same
};

static inline struct destination into(struct rows rows) {
    return (struct destination){.values = rows.values, .stride = rows.stride, .scale = 1};
}

static inline struct matmul_op matmul_of(const struct matrix *matrix, int copy, int tokens, struct rows input,
                                         struct destination destination) {
    return (struct matmul_op){{matrix}, copy, tokens, input, .destination = destination};
}

// ---- Steps

// Lists the op, cut to as many tokens as a kernel takes, and counts its work.
void matmuls_add(struct pass *pass, struct matmul_op op);

// Adds a plain matmul of all tokens, if the layer has that matrix.
void matmuls_add_role(struct pass *pass, enum role role, struct rows input, struct destination destination);

// Quantises every token once, for ops that each take a few of them. They are ready after matmuls_quantise.
void matmul_quantise_rows(const struct pass *pass, struct matmul_op *op);

// Quantises the inputs of the list so far, each once, for ops that many workers will share. For few tokens it
// only places them: each worker quantises the columns that it comes to multiply. For more, a worker takes the
// tokens of its token step, and waits for the team.
void matmuls_quantise(struct pass *pass);

// Runs and empties a list of ops that write to separate places. The caller ends the step.
void matmuls_work(struct pass *pass);

// The same, and waits for the team.
void matmuls_run(struct pass *pass);

// The same for quantised ops whose results all add up in `output`.
void matmuls_run_summed(struct pass *pass, struct destination output);

// Among how many sums that spreads the experts' outputs. With many tokens, a thread that takes more rows of
// fewer experts reads fewer activations; with few, that would not pay for the barrier.
int expert_sums(const struct hparams *hparams, int threads, int tokens);

// The whole step for one matrix.
void project(struct pass *pass, enum role role, struct rows input, struct destination destination);

// For a matrix with a copy for each head. The caller ends the step.
void project_heads(struct pass *pass, enum role role, struct heads input, struct heads output);

// pass_await, after a step of matmuls.
void matmuls_await(struct pass *pass, struct writers writers, struct rows rows, struct range columns);

static inline struct matmul_op *listed_ops(const struct pass *pass) {
    return pass->own->lists[pass->list].ops;
}

// ---- One worker's part. `which` is an index into `matrices`.

static inline int op_matrices(const struct matmul_op *op) { return op->matrices[1] ? 2 : 1; }
static inline const struct pool *op_pool(const struct matmul_op *op) { return op->matrices[0]->pool; }
static inline struct extent op_extent(const struct matmul_op *op) { return op_pool(op)->tensor->extent; }

static inline enum tensor_type op_type(const struct matmul_op *op, int which) {
    return op->matrices[which]->pool->tensor->type;
}

static inline bool op_reuses_gate_input(const struct matmul_op *op, int which) {
    return which == 1 && shares_activations(op_type(op, 0), op_type(op, 1));
}

// Gives one matrix's quantised input its place.
void op_place_input(struct matmul_op *op, int which, uint8_t *memory);

// Quantises some tokens of a placed input, which then counts as ready: the caller sees to the others.
void op_quantise_tokens(const struct pass *pass, const struct matmul_op *op, int which, struct range tokens);

// It lies on one node: whole panels, or some columns of one.
struct submatrix {
    struct range panels, columns;
};

static inline struct submatrix whole_panels(const struct matmul_op *op, struct range panels) {
    return (struct submatrix){panels, {0, op_extent(op).columns}};
}

static inline int rows_in_panels(const struct matmul_op *op, struct range panels) {
    return MIN(op_extent(op).rows, panels.end * PANEL_ROWS) - panels.first * PANEL_ROWS;
}

const uint8_t *submatrix_weights(const struct matmul_op *op, int which, struct submatrix part);

// `to` holds the place of the submatrix's first row, and accumulates if columns are left out. The bias goes
// with the first column. `next` is what the worker reads afterwards, or NULL.
void op_run_submatrix(struct pass *pass, const struct matmul_op *op, int which, struct submatrix part,
                      struct destination to, const uint8_t *next);

// Takes whole panels to the op's own destination.
void op_run_panels(struct pass *pass, const struct matmul_op *op, struct range panels, const uint8_t *next);

// Runs all of an op with placed inputs on this worker.
void op_run_alone(struct pass *pass, const struct matmul_op *op);

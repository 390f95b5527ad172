// Lists matmuls, quantises their inputs, and calls the kernels. matmul_team.c shares them out.
#include "engine/forward/matmul.h"

#include <assert.h>
#include <string.h>

void matmuls_add(struct pass *pass, struct matmul_op op) {
    int copies = MAX(1, op.heads);
    for (int which = 0; pass_leads(pass) && which < op_matrices(&op); which++)
        count_matmul(pass_counts(pass, role_operator(op_pool(&op)->role)), op.matrices[which]->pool->tensor,
                     copies, copies * op.tokens, pass->kernels->bf16_arithmetic);
    int parts = (int)divide_up(op.tokens, MAX_MATMUL_TOKENS);
    assert(pass->op_count + parts <= pass->own->most_ops);
    for (int index = 0; index < parts; index++) {
        struct range tokens = even_part(op.tokens, index, parts);
        struct matmul_op *part = &listed_ops(pass)[pass->op_count++];
        struct destination *to = &part->destination;
        *part = op;
        part->first_token = tokens.first;
        part->tokens = range_length(tokens);
        if (part->input_rows)
            part->input_rows += tokens.first;
        else
            part->input.values = row_at(op.input, tokens.first);
        if (to->token_rows)
            to->token_rows += tokens.first;
        else
            to->values += tokens.first * to->stride;
        if (to->token_weights) to->token_weights += tokens.first;
    }
}

void matmuls_add_role(struct pass *pass, enum role role, struct rows input, struct destination destination) {
    const struct matrix *matrix = pass_matrix(pass, role);
    if (matrix->pool) matmuls_add(pass, matmul_of(matrix, 0, pass->tokens, input, destination));
}

static struct range op_chunks(const struct matmul_op *op) {
    return (struct range){0, (int)divide_up(op_extent(op).columns, CHUNK)};
}

static void quantise(const struct pass *pass, const struct matmul_op *op, int which, struct range tokens,
                     struct range chunks) {
    enum tensor_type type = op_type(op, which);
    struct activations whole = op->inputs[which]->activations;
    size_t bytes = chunk_bytes(type_traits[type]), row_bytes = op_chunks(op).end * bytes;
    int first = chunks.first * CHUNK, end = MIN(op_extent(op).columns, chunks.end * CHUNK);
    for (int token = tokens.first; first < end && token < tokens.end; token++) {
        uint8_t *own = whole.chunks + token * bytes;
        int row = op->input_rows ? op->input_rows[token] : token;
        if (!op->input_rows || !op->quantised_rows[which]) {
            pass->kernels->quantise[type](
                type, row_at(op->input, row) + first, end - first,
                (struct activations){own + chunks.first * whole.chunk_stride, whole.chunk_stride});
            continue;
        }
        const uint8_t *next =
            op->quantised_rows[which] + op->input_rows[MIN(token + 2, tokens.end - 1)] * row_bytes;
        for (int chunk = chunks.first; chunk < chunks.end; chunk++) {
            prefetch_bytes(next + chunk * bytes, (int)bytes);
            memcpy(own + chunk * whole.chunk_stride,
                   op->quantised_rows[which] + row * row_bytes + chunk * bytes, bytes);
        }
    }
}

void op_quantise_tokens(const struct pass *pass, const struct matmul_op *op, int which, struct range tokens) {
    op->inputs[which]->ready = op_chunks(op);
    quantise(pass, op, which, tokens, op_chunks(op));
}

// Quantises those of `chunks` that are not ready. Ready ones that lie apart from them are forgotten.
static void need_chunks(const struct pass *pass, const struct matmul_op *op, int which, struct range chunks) {
    struct range *ready = &op->inputs[which]->ready, tokens = {0, op->tokens};
    if (chunks.first > ready->end || chunks.end < ready->first)
        *ready = (struct range){chunks.first, chunks.first};
    if (chunks.first < ready->first)
        quantise(pass, op, which, tokens, (struct range){chunks.first, ready->first});
    if (chunks.end > ready->end) quantise(pass, op, which, tokens, (struct range){ready->end, chunks.end});
    *ready = (struct range){MIN(ready->first, chunks.first), MAX(ready->end, chunks.end)};
}

void matmul_quantise_rows(const struct pass *pass, struct matmul_op *op) {
    struct token_step step = token_step_begin(pass);
    for (int which = 0; which < 2; which++) {
        bool is_reused = op_reuses_gate_input(op, which);
        uint8_t *memory = step.buffers->expert_inputs[is_reused ? 0 : which];
        op->quantised_rows[which] = memory;
        const struct tensor *tensor = op->matrices[which]->pool->tensor;
        size_t bytes = chunk_bytes(type_traits[tensor->type]),
               chunks = divide_up(tensor->extent.columns, CHUNK);
        for (int token = step.tokens.first; !is_reused && token < step.tokens.end; token++)
            pass->kernels->quantise[tensor->type](
                tensor->type, row_at(op->input, token), tensor->extent.columns,
                (struct activations){memory + token * chunks * bytes, bytes});
    }
}

// An earlier input of the same tokens in the same format; NULL if there is none. Experts never have one.
static struct quantised_input *find_same_input(const struct pass *pass, const struct matmul_op *op,
                                               int which) {
    enum tensor_type type = op_type(op, which);
    if (op_reuses_gate_input(op, which)) return op->inputs[0];
    if (role_is_expert(op_pool(op)->role)) return NULL;
    for (const struct matmul_op *earlier = listed_ops(pass); earlier < op; earlier++)
        if (earlier->input.values == op->input.values && shares_activations(type, op_type(earlier, 0)))
            return earlier->inputs[0];
    return NULL;
}

static size_t chunk_stride(const struct matmul_op *op, int which) {
    return op->tokens * chunk_bytes(type_traits[op_type(op, which)]);
}

void op_place_input(struct matmul_op *op, int which, uint8_t *memory) {
    op->owned[which] = (struct quantised_input){.activations = {memory, chunk_stride(op, which)}};
    op->inputs[which] = &op->owned[which];
}

// An expert's few tokens start at a worker of its own, so that all have some.
static struct range tokens_to_quantise(const struct pass *pass, const struct matmul_op *op) {
    int workers = pass->worker->count;
    if (role_is_expert(op_pool(op)->role))
        return even_part(op->tokens, (int)(pass->worker->index + (op - listed_ops(pass))) % workers, workers);
    struct range mine = token_step_begin(pass).tokens;
    return (struct range){MAX(0, mine.first - op->first_token), MIN(op->tokens, mine.end - op->first_token)};
}

void matmuls_quantise(struct pass *pass) {
    struct arena memory = token_step_begin(pass).buffers->activations;
    for (int index = 0; index < pass->op_count; index++) {
        struct matmul_op *op = &listed_ops(pass)[index];
        for (int which = 0; which < op_matrices(op); which++) {
            op->inputs[which] = find_same_input(pass, op, which);
            if (op->inputs[which]) continue;
            op_place_input(op, which, memory.base + memory.used);
            struct byte_range input = {memory.base + memory.used,
                                       (int)chunk_stride(op, which) * op_chunks(op).end};
            memory.used += input.bytes;
            assert(memory.used <= memory.capacity);
            if (pass->tokens <= FEW_TOKENS) continue;
            op_quantise_tokens(pass, op, which, tokens_to_quantise(pass, op));
            if (index > 0 && role_is_expert(op_pool(op)->role)) op[-1].next_input = input;
        }
    }
    if (pass->tokens > FEW_TOKENS) pass_barrier(pass);
}

void project(struct pass *pass, enum role role, struct rows input, struct destination destination) {
    matmuls_add_role(pass, role, input, destination);
    matmuls_quantise(pass);
    matmuls_run(pass);
}

void project_heads(struct pass *pass, enum role role, struct heads input, struct heads output) {
    struct matmul_op op = matmul_of(pass_matrix(pass, role), 0, pass->tokens, input.rows, into(output.rows));
    op.heads = pass->spec->extents[role].copies;
    op.input_stride = input.stride;
    op.output_stride = output.stride;
    matmuls_add(pass, op);
    matmuls_work(pass);
}

const uint8_t *submatrix_weights(const struct matmul_op *op, int which, struct submatrix part) {
    return matrix_panel(op->matrices[which], op->copy, part.panels.first) +
           panel_bytes(type_traits[op_type(op, which)], part.columns.first);
}

static void note_read(struct pass *pass, const struct matmul_op *op, int which, int panel,
                      struct first_read read) {
    const struct matrix *matrix = op->matrices[which];
    const struct residence *residence =
        &pass->context->weights->residences[node_of_panel(matrix->pool, panel)];
    pass->self->weight_bytes += (double)read.bytes;
    pass->self->local_weight_bytes += (double)read.bytes * residence->on_node[pass->worker->cpu.node];
    if (!pass->has_read && role_is_expert(matrix->pool->role)) {
        read.experts = matrix;
        read.panel = panel;
        read.offset = (int)(read.address - matrix_panel(matrix, op->copy, panel));
        while (pass->own->chosen_experts[read.rank] != op->copy) read.rank++;
    }
    pass_will_read(pass, read);
}

// Kernels for several tokens add in another order, so each panel takes its tokens one by one, from the cache.
static void multiply_in_turn(const struct kernels *kernels, const struct matmul *job) {
    for (int row = 0; row < job->rows; row += PANEL_ROWS)
        for (int token = 0; token < job->tokens; token++) {
            struct matmul one = *job;
            struct destination *to = &one.destination;
            one.tokens = 1;
            one.rows = MIN(PANEL_ROWS, job->rows - row);
            one.panels += row / PANEL_ROWS * panel_bytes(type_traits[job->type], job->columns);
            one.activations.chunks += token * chunk_bytes(type_traits[job->type]);
            to->values += (to->token_rows ? to->token_rows[token] : token) * to->stride + row;
            to->token_rows = NULL;
            if (to->token_weights) to->token_weights += token;
            if (to->bias) to->bias += row;
            kernels->matmul[job->type](&one);
        }
}

void op_run_submatrix(struct pass *pass, const struct matmul_op *op, int which, struct submatrix part,
                      struct destination to, const uint8_t *next) {
    struct range columns = part.columns;
    int chunk = columns.first / CHUNK, chunk_end = (chunk + 1) * CHUNK;
    if (columns.first % CHUNK && columns.end > chunk_end) { // a kernel counts chunks from its first column
        op_run_submatrix(pass, op, which, (struct submatrix){part.panels, {columns.first, chunk_end}}, to,
                         NULL);
        op_run_submatrix(pass, op, which, (struct submatrix){part.panels, {chunk_end, columns.end}}, to,
                         next);
        return;
    }
    need_chunks(pass, op, which, (struct range){chunk, (int)divide_up(columns.end, CHUNK)});
    struct activations activations = op->inputs[which]->activations;
    activations.chunks += chunk * activations.chunk_stride + columns.first % CHUNK * sizeof(float);
    const struct matrix *matrix = op->matrices[which];
    if (matrix->bias && columns.first == 0)
        to.bias = matrix->bias + (size_t)op->copy * matrix->bias_stride + part.panels.first * PANEL_ROWS;
    struct matmul job = {.type = op_type(op, which),
                         .panels = submatrix_weights(op, which, part),
                         .next_panels = next,
                         .next_input = op->next_input,
                         .rows = rows_in_panels(op, part.panels),
                         .columns = range_length(columns),
                         .tokens = op->tokens,
                         .activations = activations,
                         .destination = to};
    note_read(pass, op, which, part.panels.first,
              (struct first_read){job.panels, .bytes = range_length(part.panels) *
                                                       panel_bytes(type_traits[job.type], job.columns)});
    if (pass->context->is_batch_invariant)
        multiply_in_turn(pass->kernels, &job);
    else
        pass->kernels->matmul[job.type](&job);
}

static void run_gated(struct pass *pass, const struct matmul_op *op, struct range panels,
                      const uint8_t *next) {
    int most = (GATED_FLOATS / op->tokens / PANEL_ROWS - 1) | 1; // odd, as in take_rows
    struct rows gate = {pass->own->gate, (size_t)most * PANEL_ROWS}, up = {pass->own->up, gate.stride};
    struct rows out = {op->destination.values, op->destination.stride};
    for (int first = panels.first; first < panels.end; first += most) {
        struct submatrix some = whole_panels(op, (struct range){first, MIN(panels.end, first + most)});
        op_run_submatrix(pass, op, 0, some, into(gate), submatrix_weights(op, 1, some));
        op_run_submatrix(
            pass, op, 1, some, into(up),
            some.panels.end < panels.end ? matrix_panel(op->matrices[0], op->copy, some.panels.end) : next);
        for (int token = 0; token < op->tokens; token++)
            pass->kernels->glu(pass->hparams->activation, row_at(out, token) + first * PANEL_ROWS,
                               row_at(gate, token), row_at(up, token), rows_in_panels(op, some.panels));
    }
}

void op_run_panels(struct pass *pass, const struct matmul_op *op, struct range panels, const uint8_t *next) {
    struct destination place = op->destination;
    place.values += panels.first * PANEL_ROWS;
    if (op->matrices[1])
        run_gated(pass, op, panels, next);
    else
        op_run_submatrix(pass, op, 0, whole_panels(op, panels), place, next);
}

void op_run_alone(struct pass *pass, const struct matmul_op *op) {
    for (int node = 0; node < op_pool(op)->nodes; node++) {
        struct range share = node_panels(op_pool(op), node);
        if (range_length(share)) op_run_panels(pass, op, share, NULL);
    }
}

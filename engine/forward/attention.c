// An item of the division is a block of the queries that share a sequence and a KV head, and a unit one step
// of its context. In decode, which waits for memory, a block is an item on every node, over the pages there.
// A block that ends up in several pieces is merged after a barrier.
#include "engine/forward/pass.h"

#include <math.h>
#include <string.h>

#include "engine/model/model.h"

enum {
    BLOCKS_PER_WORKER = 4,
    TASKS_PER_WORKER = 16,
    PAGE_STEPS = PAGE_POSITIONS / ATTENTION_STEP,
    POSITIONS_PER_ROW = 4, // in a piece with fewer, its queries and outputs outweigh the cache that it reads
    LEAST_MERGED_VALUES = 32,
};

struct step {
    struct pass *pass;
    struct heads queries, outputs;
    int group; // heads that share a KV head
    int block_rows, blocks;
    int nodes; // that a block is spread over
    struct division division;
};

static bool is_decode(const struct pass *pass) { return pass->tokens == pass->batch->segment_count; }

static int choose_block_rows(const struct step *step) {
    const struct pass *pass = step->pass;
    int workers = pass->worker->count, rows = most_block_rows(pass->hparams);
    if (!is_decode(pass)) {
        int share = pass->tokens * pass->hparams->heads / (workers > 1 ? BLOCKS_PER_WORKER * workers : 1);
        return MIN(MIN(rows, pass->tokens * step->group), MAX(1, share / BAND_ROWS) * BAND_ROWS);
    }
    int64_t positions = 0; // of all sequences and KV heads
    for (int token = 0; token < pass->tokens; token++)
        positions += (int64_t)pass->hparams->kv_heads *
                     MIN(pass->shared->tokens[token].position + 1, pass->own->attention.window);
    for (rows = MIN(rows, step->group); rows > LEAST_BLOCK_ROWS;
         rows = (int)round_up(rows / 2, LEAST_BLOCK_ROWS)) {
        int64_t blocks = divide_up(step->group, rows);
        if (blocks * pass->tokens * pass->hparams->kv_heads >= workers ||
            blocks * positions >= (int64_t)workers * rows * POSITIONS_PER_ROW)
            break;
    }
    return rows;
}

static void list_blocks(struct step *step) {
    const struct batch *batch = step->pass->batch;
    int first_token = 0;
    for (const struct segment *segment = batch->segments; segment < batch->segments + batch->segment_count;
         first_token += segment++->count)
        for (int head = 0, rows = segment->count * step->group; head < step->pass->hparams->kv_heads; head++)
            for (int first = 0; first < rows; first += step->block_rows)
                step->pass->own->query_blocks[step->blocks++] = (struct query_block){
                    segment->sequence, first_token, head, {first, MIN(rows, first + step->block_rows)}};
}

static int token_of(const struct step *step, const struct query_block *block, int row) {
    return block->first_token + (block->rows.first + row) / step->group;
}

static int head_of(const struct step *step, const struct query_block *block, int row) {
    return block->kv_head * step->group + (block->rows.first + row) % step->group;
}

// What a block's queries see on one node: the first of every `nodes` pages in a range of positions.
static struct range positions_on(const struct step *step, const struct query_block *block, int node) {
    const struct pass *pass = step->pass;
    int first = pass->shared->tokens[token_of(step, block, 0)].position + 1 - pass->own->attention.window;
    int end = pass->shared->tokens[token_of(step, block, range_length(block->rows) - 1)].position + 1;
    if (step->nodes == 1) return (struct range){MAX(0, first) / ATTENTION_STEP * ATTENTION_STEP, end};
    int first_node = kv_cache_first_node(&pass->context->cache, pass->layer, block->sequence, block->kv_head);
    return (struct range){(node - first_node + step->nodes) % step->nodes * PAGE_POSITIONS, end};
}

static void divide(struct step *step) {
    struct pass *pass = step->pass;
    int nodes = pass->context->cache.nodes;
    bool has_room =
        (int64_t)nodes * step->blocks * step->block_rows <= SPREAD_ROWS_PER_THREAD * pass->worker->count;
    step->nodes = is_decode(pass) && !layer_window(pass->hparams, pass->layer) && has_room ? nodes : 1;
    for (int node = 0, round = step->nodes * PAGE_STEPS; node < step->nodes; node++)
        for (int index = 0; index < step->blocks; index++) {
            const struct query_block *block = &pass->own->query_blocks[index];
            int steps = (int)divide_up(MAX(0, range_length(positions_on(step, block, node))), ATTENTION_STEP);
            pass->own->lots[node * step->blocks + index] =
                (struct lot){.items = steps > 0,
                             .units = steps / round * PAGE_STEPS + MIN(PAGE_STEPS, steps % round),
                             .unit_cost = divide_up(range_length(block->rows), LEAST_BLOCK_ROWS)};
        }
    step->division = division_make(pass->worker, pass->own->lots, step->nodes, step->blocks);
}

// A block's pieces in turn; start with `*piece` zero but for its lot.
static bool next_piece(const struct step *step, struct piece *piece) {
    int node = piece->node, unit = piece->units.end;
    while (node < step->nodes && unit == division_lot(&step->division, node, piece->lot)->units)
        node++, unit = 0;
    if (node < step->nodes) *piece = division_piece(&step->division, node, piece->lot, 0, unit);
    return node < step->nodes;
}

static bool is_in_pieces(const struct step *step, int block) {
    struct piece piece = {.lot = block};
    next_piece(step, &piece);
    return next_piece(step, &piece);
}

// A row for each of the piece's queries: its output, then its log denominator.
static struct rows partial_outputs(const struct step *step, struct piece piece) {
    struct rows all = step->pass->shared->partial_outputs;
    int slot = piece.slot != UNCUT
                   ? piece.slot
                   : SLOTS_PER_WORKER * step->pass->worker->count + piece.node * step->blocks + piece.lot;
    return (struct rows){row_at(all, (int64_t)slot * step->block_rows), all.stride};
}

static void absorb(const struct step *step, const struct query_block *block, struct piece piece) {
    struct pass *pass = step->pass;
    struct attention *attention = &pass->own->attention;
    struct range seen = positions_on(step, block, piece.node);
    for (int unit = piece.units.first, steps; unit < piece.units.end; unit += steps) {
        int position = seen.first + unit / PAGE_STEPS * step->nodes * PAGE_POSITIONS +
                       unit % PAGE_STEPS * ATTENTION_STEP;
        steps = MIN(piece.units.end - unit, PAGE_STEPS - position / ATTENTION_STEP % PAGE_STEPS);
        int count = MIN(steps * ATTENTION_STEP, seen.end - position);
        const uint8_t *rows =
            kv_cache_row(&pass->context->cache, pass->layer, block->sequence, block->kv_head, position);
        pass_observe(pass, rows, (size_t)count * attention->row_bytes);
        pass->kernels->attention_update(attention, rows, position, count);
    }
}

static void run_piece(void *state, struct piece piece) {
    const struct step *step = state;
    struct pass *pass = step->pass;
    struct attention *attention = &pass->own->attention;
    const struct query_block *block = &pass->own->query_blocks[piece.lot];
    bool is_partial = is_in_pieces(step, piece.lot);
    const float *queries[MOST_BLOCK_ROWS];
    float *outputs[MOST_BLOCK_ROWS];
    int rows = attention->rows = range_length(block->rows);
    for (int row = 0; row < rows; row++) {
        int token = token_of(step, block, row), head = head_of(step, block, row);
        queries[row] = head_at(step->queries, token, head);
        outputs[row] =
            is_partial ? row_at(partial_outputs(step, piece), row) : head_at(step->outputs, token, head);
        attention->positions[row] = pass->shared->tokens[token].position;
    }
    pass->kernels->attention_begin(attention, queries, pass->hparams->attention_scale * (float)M_LOG2E);

    struct piece first = {.lot = piece.lot};
    const float *sinks = pass_vector(pass, ROLE_SINKS); // one more score in the softmax, with no value
    bool has_sinks = sinks && piece.units.first == 0 && next_piece(step, &first) && first.node == piece.node;
    for (int row = 0; has_sinks && row < rows; row++) {
        attention->maximums[row] = sinks[head_of(step, block, row)] * (float)M_LOG2E;
        attention->sums[row] = 1;
    }
    absorb(step, block, piece);
    pass->kernels->attention_finish(attention, outputs);
    for (int row = 0; is_partial && row < rows; row++)
        outputs[row][attention->value_size] = attention->maximums[row] + log2f(attention->sums[row]);
}

// Each piece's output counts by its share of the softmax's denominator.
static void merge_row(const struct step *step, const float *const *pieces, int count, int row,
                      struct range values, float *output) {
    size_t offset = row * step->pass->shared->partial_outputs.stride,
           denominator = offset + cached_value_size(step->pass->hparams);
    float largest = LOWEST_SCORE, total = 0;
    for (int piece = 0; piece < count; piece++) largest = MAX(largest, pieces[piece][denominator]);
    for (int piece = 0; piece < count; piece++) total += exp2f(pieces[piece][denominator] - largest);
    memset(output + values.first, 0, range_length(values) * sizeof *output);
    for (int piece = 0; piece < count; piece++)
        step->pass->kernels->axpby(output + values.first, 1, pieces[piece] + offset + values.first,
                                   exp2f(pieces[piece][denominator] - largest) / total, range_length(values));
}

// The team shares out [blocks][rows][slices of a row], with as many slices as keep it busy.
static void merge_pieces(const struct step *step) {
    struct pass *pass = step->pass;
    int size = cached_value_size(pass->hparams), rows = step->blocks * step->block_rows;
    int slices = MAX(1, MIN(pass->worker->count / rows, size / LEAST_MERGED_VALUES)),
        per_block = step->block_rows * slices;
    struct range mine = pass_share(pass, rows * slices);
    for (int item = mine.first, end; item < mine.end; item = end) {
        int index = item / per_block, count = 0;
        const struct query_block *block = &pass->own->query_blocks[index];
        for (struct piece piece = {.lot = index}; next_piece(step, &piece);)
            pass->own->merged_pieces[count++] = partial_outputs(step, piece).values;
        end = MIN(mine.end, (index + 1) * per_block);
        for (int row;
             count > 1 && item < end && (row = item % per_block / slices) < range_length(block->rows); item++)
            merge_row(step, pass->own->merged_pieces, count, row, even_part(size, item % slices, slices),
                      head_at(step->outputs, token_of(step, block, row), head_of(step, block, row)));
    }
    pass_barrier(pass);
}

static void count(struct pass *pass, int block_rows) {
    for (const struct segment *segment = pass->batch->segments;
         segment < pass->batch->segments + pass->batch->segment_count; segment++) {
        struct pass_size size = {1, segment->count, pass->context->sequences[segment->sequence].length,
                                 pass->context->size.kv};
        count_attention(pass->work, pass->hparams, pass->layer, size,
                        pass->kernels->attention_arithmetic(size.kv, block_rows));
    }
}

void attend(struct pass *pass, struct heads queries, struct heads outputs) {
    pass_charge(pass, OPERATOR_ATTENTION);
    pass->own->attention.window =
        layer_window(pass->hparams, pass->layer) ? pass->hparams->window : INT32_MAX;
    struct step step = {pass, queries, outputs, .group = pass->hparams->heads / pass->hparams->kv_heads};
    step.block_rows = choose_block_rows(&step);
    if (pass_counts(pass)) count(pass, step.block_rows);
    list_blocks(&step);
    divide(&step);
    division_run(&step.division, TASKS_PER_WORKER, run_piece, &step);
    int whole = 0;
    while (whole < step.blocks && !is_in_pieces(&step, whole)) whole++;
    pass_barrier(pass);
    if (whole < step.blocks) merge_pieces(&step);
    pass_charge(pass, OPERATOR_PROJECTIONS);
}

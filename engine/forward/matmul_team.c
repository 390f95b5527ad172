// Shares a list of matmuls out over the team. An item of the schedule is a panel, and a unit some of its
// columns. Workers that share a panel each leave their sums in a slot, and the last to finish adds those up
// (split-K), so a small matrix keeps the whole team busy without another barrier.
#include <string.h>

#include "engine/forward/matmul.h"

enum { STREAMING_TOKENS = 32, PANELS_PER_THREAD = 8, MAX_EXPERT_SUMS = 8 };
enum { JOINED_SLOTS = 8 }; // the most that one worker adds up at a time

struct matmul_step {
    struct pass *pass;
    int sums;                  // that the ops add up in; 0 where each has its own destination
    struct destination output; // the first of those sums
    struct schedule *schedule;
    struct matmul_op *held; // whose inputs are in the worker's own buffers
    struct matmul_op head;  // one head's part of the next
    const struct matmul_op *all_heads;
};

// Ops whose results go to the same rows. They are scheduled as one matrix, with their columns side by side.
struct output_group {
    struct matmul_op *first, *end;
    struct rows sums;
    const float *origin; // what stands for `sums` in the ops' destinations
    int tokens;
    bool adds; // to what `sums` holds
};

static struct rows sum_rows(const struct matmul_step *step, int sum) {
    return sum ? from_row(step->pass->shared->partial_sums, (int64_t)(sum - 1) * step->pass->tokens)
               : (struct rows){step->output.values, step->output.stride};
}

static struct output_group group_of(struct matmul_op *op) {
    const struct destination *to = &op->destination;
    return (struct output_group){op,         op + 1,     {to->values, to->stride},
                                 to->values, op->tokens, to->accumulates};
}

static struct output_group group_at(const struct matmul_step *step, int index) {
    struct matmul_op *ops = listed_ops(step->pass);
    if (!step->sums) return group_of(ops + index);
    struct range members = even_part(step->pass->op_count, index, step->sums);
    return (struct output_group){ops + members.first,   ops + members.end,
                                 sum_rows(step, index), step->output.values,
                                 step->pass->tokens,    index == 0 && step->output.accumulates};
}

// A panel is cut between chunks. The routers are F32 with very few panels, so that type is cut finer.
static int unit_columns(enum tensor_type type) { return type == TYPE_F32 ? CHUNK / 4 : CHUNK; }

static int panel_units(const struct matmul_op *op, int which) {
    return (int)divide_up(op_extent(op).columns, unit_columns(op_type(op, which)));
}

// In token-columns: reading a bit of each weight takes about as long as multiplying by two tokens.
static int64_t panel_cost(const struct matmul_op *op, int which) {
    const struct type_traits *type = &type_traits[op_type(op, which)];
    return (int64_t)op_extent(op).columns * MAX(2 * type->bits, op->tokens * (is_quantised(*type) ? 1 : 4));
}

static int units_of(const struct output_group *group) {
    int units = 0;
    for (const struct matmul_op *op = group->first; op < group->end; op++)
        for (int which = 0; which < op_matrices(op); which++) units += panel_units(op, which);
    return units;
}

static void make_schedule(struct matmul_step *step) {
    struct pass *pass = step->pass;
    const struct matmul_list *list = &pass->own->lists[pass->list];
    int nodes = pass->context->weights->nodes, groups = step->sums ? step->sums : step->pass->op_count;
    for (int index = 0; index < groups; index++) {
        struct output_group group = group_at(step, index);
        struct item_set set = {.units = units_of(&group)};
        for (const struct matmul_op *op = group.first; op < group.end; op++)
            for (int which = 0; which < op_matrices(op); which++) set.unit_cost += panel_cost(op, which);
        if (pass->context->is_batch_invariant)
            set.units = 1; // where a panel is cut would depend on the batch
        set.unit_cost = divide_up(set.unit_cost, MAX(1, set.units));
        for (int node = 0; node < nodes; node++) {
            set.items = MAX(1, group.first->heads) * range_length(node_panels(op_pool(group.first), node));
            list->sets[node * groups + index] = set;
        }
    }
    step->schedule = list->schedule;
    *step->schedule = schedule_make(pass->worker, list->sets, nodes, groups);
}

static void place_own_inputs(struct matmul_step *step, struct matmul_op *op) {
    if (op->inputs[0]) return;
    if (step->held) step->held->inputs[0] = NULL;
    step->held = op;
    for (int which = 0; which < op_matrices(op); which++)
        if (op_reuses_gate_input(op, which))
            op->inputs[which] = op->inputs[0];
        else
            op_place_input(op, which, step->pass->own->own_activations[which]);
}

static void clear(struct rows rows, int tokens, int columns) {
    for (int token = 0; token < tokens; token++) memset(row_at(rows, token), 0, columns * sizeof(float));
}

// Adds `units` of a group's panels to `sums`. An up projection's units, and its rows, follow the gate's.
static void add_units(struct pass *pass, const struct output_group *group, struct range panels,
                      struct range units, struct rows sums, const uint8_t *next) {
    for (const struct matmul_op *op = group->first; units.end > 0; op++)
        for (int which = 0; which < op_matrices(op) && units.end > 0; which++) {
            int width = unit_columns(op_type(op, which)), count = panel_units(op, which);
            struct submatrix part = {
                panels, {MAX(0, units.first) * width, MIN(op_extent(op).columns, units.end * width)}};
            units = (struct range){units.first - count, units.end - count};
            if (units.first >= 0) continue;
            const struct matmul_op *following = op->matrices[1] ? op : op + 1;
            struct destination to = op->destination;
            to.values =
                row_at(sums, which * group->tokens + (to.values - group->origin) / (ptrdiff_t)to.stride);
            to.stride = sums.stride;
            to.accumulates = true;
            op_run_submatrix(pass, op, which, part, to,
                             units.end > 0 ? submatrix_weights(following, op->matrices[1] != NULL,
                                                               whole_panels(following, panels))
                                           : next);
        }
}

static struct partial_panel *slot_of(const struct pass *pass, struct piece piece) {
    return worker_data_of(pass->context, piece.slot / SLOTS_PER_WORKER, pass->worker->count)
        ->scratch.lists[pass->list]
        .partial_panels[piece.slot % SLOTS_PER_WORKER];
}

static void store_panel(const struct pass *pass, const struct output_group *group, struct range panel,
                        struct rows total) {
    int rows = rows_in_panels(group->first, panel);
    for (int token = 0; token < group->tokens; token++) {
        float *out = row_at(group->sums, token) + panel.first * PANEL_ROWS;
        if (group->first->matrices[1])
            pass->kernels->glu(pass->hparams->activation, out, row_at(total, token),
                               row_at(total, group->tokens + token), rows);
        else if (group->adds)
            pass->kernels->axpby(out, 1, row_at(total, token), 1, rows);
        else
            memcpy(out, row_at(total, token), rows * sizeof *out);
    }
}

static struct piece piece_from(const struct matmul_step *step, struct piece piece, int unit) {
    return schedule_piece(step->schedule, piece.node, piece.set, piece.items.first, unit);
}

// The units of a piece's panel in a block of `workers` consecutive workers, of which its own is one.
static struct range units_of_block(const struct matmul_step *step, struct piece piece, int workers) {
    int first = piece.slot / SLOTS_PER_WORKER / workers * workers;
    return schedule_units_of(step->schedule, piece, (struct range){first, first + workers});
}

// Adds to the first slot of `units` that of each further block of workers.
static void add_slots(const struct matmul_step *step, struct piece piece, struct range units, int workers,
                      int floats) {
    float *slots[JOINED_SLOTS] = {0};
    int count = 0;
    for (int unit = units.first; unit < units.end; count++) {
        piece = piece_from(step, piece, unit);
        slots[count] = slot_of(step->pass, piece)->values;
        prefetch_bytes((const uint8_t *)slots[count], PANEL_ROWS * sizeof(float));
        unit = workers == 1 ? piece.units.end : units_of_block(step, piece, workers).end;
    }
    for (int index = 1; index < count; index++)
        step->pass->kernels->axpby(slots[0], 1, slots[index], 1, floats);
}

// The slots are joined in a tree of blocks of workers. Whoever finishes a block last adds its parts up in
// their order, so the sum is always the same. Returns the whole sum to the very last, and NULL to the others.
static float *join_slots(const struct matmul_step *step, struct piece piece, int floats) {
    struct partial_panel *total = slot_of(step->pass, piece);
    int units = schedule_set(step->schedule, piece.node, piece.set)->units, done = range_length(piece.units);
    for (int level = 0, workers = 1; done < units; level++, workers *= JOINED_SLOTS) {
        struct range block = units_of_block(step, piece, workers * JOINED_SLOTS);
        if (range_length(block) == done) continue;
        total = slot_of(step->pass, piece_from(step, piece, block.first));
        done += atomic_fetch_add_explicit(&total->units_done[level], done, memory_order_acq_rel);
        if (done < range_length(block)) return NULL;
        atomic_store_explicit(&total->units_done[level], 0, memory_order_relaxed);
        add_slots(step, piece, block, workers, floats);
    }
    return total->values;
}

static void run_panels(struct matmul_step *step, const struct output_group *group, struct piece piece,
                       struct range panels, const uint8_t *next) {
    struct pass *pass = step->pass;
    place_own_inputs(step, group->first);
    if (piece.slot != NO_SLOT) {
        int floats = op_matrices(group->first) * group->tokens * PANEL_ROWS;
        struct rows sums = {slot_of(pass, piece)->values, PANEL_ROWS};
        clear(sums, 1, floats);
        add_units(pass, group, panels, piece.units, sums, next);
        sums.values = join_slots(step, piece, floats);
        if (sums.values) store_panel(pass, group, panels, sums);
    } else if (step->sums) {
        struct rows sums = from_column(group->sums, panels.first * PANEL_ROWS);
        if (!group->adds) clear(sums, group->tokens, range_length(panels) * PANEL_ROWS);
        add_units(pass, group, panels, (struct range){0, units_of(group)}, sums, next);
    } else {
        op_run_panels(pass, group->first, panels, next);
    }
}

static struct output_group group_of_head(struct matmul_step *step, const struct matmul_op *op, int head) {
    if (step->all_heads != op || step->head.copy != head) {
        step->all_heads = op;
        step->head = *op;
        step->head.copy = head;
        step->head.input.values += head * op->input_stride;
        step->head.destination.values += head * op->output_stride;
        pass_await(step->pass, step->head.input, (struct range){0, op->tokens},
                   (struct range){0, op_extent(op).columns});
    }
    return group_of(&step->head);
}

// The weights that a set's items go on with on their node.
static const uint8_t *weights_from(const struct matmul_step *step, const struct output_group *group, int node,
                                   int item) {
    const struct matmul_op *op = group->first;
    struct range share = node_panels(op_pool(op), node);
    if (item == MAX(1, op->heads) * range_length(share)) {
        if (group->end < listed_ops(step->pass) + step->pass->op_count) op = group->end;
        return matrix_panel(op->matrices[0], op->copy, node_panels(op_pool(op), node).first);
    }
    return matrix_panel(op->matrices[0], op->copy + item / range_length(share),
                        share.first + item % range_length(share));
}

// Where each head has a copy of the matrix, the items are [heads][panels].
static void run_piece(void *argument, struct piece piece) {
    struct matmul_step *step = argument;
    struct output_group group = group_at(step, piece.set);
    struct range share = node_panels(op_pool(group.first), piece.node);
    for (int item = piece.items.first, end; item < piece.items.end; item = end) {
        int head = item / range_length(share), offset = share.first - head * range_length(share);
        end = MIN(piece.items.end, (head + 1) * range_length(share));
        struct output_group own = group.first->heads ? group_of_head(step, group.first, head) : group;
        const uint8_t *next =
            piece.is_last && end == piece.items.end ? pass_next_read(step->pass).address : NULL;
        run_panels(step, &own, piece, (struct range){offset + item, offset + end},
                   next ? next : weights_from(step, &group, piece.node, end));
    }
}

// Each task breaks a worker's stream of weights, and a summed one reads every expert's input again. On Zen 5,
// decode is 3% slower with as many tasks as a prompt needs to even its shares out.
static int tasks_per_worker(const struct matmul_step *step) {
    if (step->sums) return 3;
    return step->pass->tokens <= STREAMING_TOKENS ? 4 : 12;
}

static void run_step(struct matmul_step *step) {
    struct pass *pass = step->pass;
    make_schedule(step);
    schedule_run(step->schedule, tasks_per_worker(step), run_piece, step);
    pass->writing = (struct writers){&pass->own->lists[pass->list], .op_count = pass->op_count};
    pass->list = !pass->list;
    pass->op_count = 0;
}

void matmuls_work(struct pass *pass) { run_step(&(struct matmul_step){.pass = pass}); }

void matmuls_run(struct pass *pass) {
    matmuls_work(pass);
    pass_barrier(pass);
}

// ---- Waiting for some results

static void await_rows(struct pass *pass, const struct schedule *schedule, int set, const struct pool *pool,
                       int head, struct range rows) {
    for (int node = 0; node < pool->nodes; node++) {
        struct range share = node_panels(pool, node);
        int offset = head * range_length(share) - share.first;
        struct range items = {offset + MAX(share.first, rows.first / PANEL_ROWS),
                              offset + MIN(share.end, (int)divide_up(rows.end, PANEL_ROWS))};
        if (range_length(items) > 0) pass_await_workers(pass, schedule_workers(schedule, node, set, items));
    }
}

void matmuls_await(struct pass *pass, struct writers writers, struct rows rows, struct range columns) {
    _Static_assert((int)HANDOVER_TOKENS <= MAX_MATMUL_TOKENS, "each op of a handover has all the tokens");
    for (int index = 0; index < writers.op_count; index++) {
        const struct matmul_op *op = &writers.list->ops[index];
        ptrdiff_t first = rows.values + columns.first - op->destination.values,
                  end = first + range_length(columns);
        int size = op->heads ? op->output_stride : op_extent(op).rows;
        for (ptrdiff_t head = MAX(0, first) / size; head < MAX(1, op->heads) && head * size < end; head++)
            await_rows(pass, writers.list->schedule, index, op_pool(op), (int)head,
                       (struct range){(int)MAX(0, first - head * size), (int)(end - head * size)});
    }
}

// ---- The experts' sums

int expert_sums(const struct hparams *hparams, int threads, int tokens) {
    if (threads == 1 || tokens <= FEW_TOKENS) return 1;
    int64_t wanted = divide_up((int64_t)PANELS_PER_THREAD * PANEL_ROWS * threads, MAX(1, hparams->hidden));
    return (int)MAX(1, MIN(wanted, MIN(hparams->experts_used, MAX_EXPERT_SUMS)));
}

// An item is a chunk of a token's columns. A worker has many tokens of few chunks, which few others wrote.
static void add_partial_sums(const struct matmul_step *step, const struct pool *pool) {
    struct pass *pass = step->pass;
    int hidden = pool->tensor->extent.rows;
    struct range mine = pass_share(pass, pass->tokens * (int)divide_up(hidden, CHUNK));
    for (int item = mine.first; item < mine.end; item++) {
        int token = item % pass->tokens, first = item / pass->tokens * CHUNK,
            end = MIN(hidden, first + CHUNK);
        for (int sum = 0; (item == mine.first || token == 0) && sum < step->sums; sum++)
            await_rows(pass, step->schedule, sum, pool, 0, (struct range){first, end});
        for (int sum = 1; sum < step->sums; sum++)
            pass->kernels->axpby(row_at(sum_rows(step, 0), token) + first, 1,
                                 row_at(sum_rows(step, sum), token) + first, 1, end - first);
    }
}

void matmuls_run_summed(struct pass *pass, struct destination output) {
    int tokens = pass->context->is_batch_invariant ? 1 : pass->tokens;
    struct matmul_step step = {pass, expert_sums(pass->hparams, pass->worker->count, tokens),
                               .output = output};
    run_step(&step);
    if (step.sums > 1) {
        pass_signal(pass);
        add_partial_sums(&step, pass_matrix(pass, ROLE_EXPERT_DOWN)->pool);
    }
    pass_barrier(pass);
}

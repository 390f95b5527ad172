// Runs a list of products. An item of the division is a panel of a bundle, and a unit some of its columns.
// Workers that share a panel each leave their sums in a slot, and the last to finish adds those up, so a
// small matrix keeps the whole team busy without another barrier.
#include <string.h>

#include "engine/forward/pass.h"

enum { TASKS_PER_WORKER = 16, SUMMED_TASKS_PER_WORKER = 6 };

struct step {
    struct pass *pass;
    struct product_list list;
    int groups; // of products that add to the same rows; 0 where each has its own
    struct division division;
    struct product *held; // whose operands are in the worker's own buffers
};

// Products whose results go to the same rows, so that no two workers may deliver the same panel of them.
struct bundle {
    struct product *first, *end;
    struct rows sums;
    const float *origin; // what stands for `sums` in the products' destinations
    int tokens;
    bool adds; // to what `sums` holds
};

// Group 0 adds straight to the residual; the others to sums of their own.
static struct rows sum_rows(const struct pass *pass, int group) {
    struct rows partial = pass->shared->partial_sums;
    return group ? (struct rows){row_at(partial, (int64_t)(group - 1) * pass->tokens), partial.stride}
                 : pass->shared->residual;
}

static struct bundle bundle_at(const struct step *step, int index) {
    struct product *products = step->list.products;
    if (step->groups) {
        struct range members = even_part(step->list.count, index, step->groups);
        return (struct bundle){products + members.first,    products + members.end,
                               sum_rows(step->pass, index), step->pass->shared->residual.values,
                               step->pass->tokens,          index == 0};
    }
    const struct destination *to = &products[index].destination;
    return (struct bundle){products + index, products + index + 1,   {to->values, to->stride},
                           to->values,       products[index].tokens, to->accumulates};
}

static int panel_units(const struct product *product, int side) {
    return (int)divide_up(product_extent(product).columns, cut_columns(product_type(product, side)));
}

// In token-columns: reading a bit of each weight takes about as long as multiplying by two tokens.
static int64_t panel_cost(const struct product *product, int side) {
    const struct type_traits *type = &type_traits[product_type(product, side)];
    return (int64_t)product_extent(product).columns *
           MAX(2 * type->bits, product->tokens * (is_quantised(*type) ? 1 : 4));
}

static void divide(struct step *step) {
    struct pass *pass = step->pass;
    int nodes = pass->context->weights->nodes, bundles = step->groups ? step->groups : step->list.count;
    for (int index = 0; index < bundles; index++) {
        struct bundle bundle = bundle_at(step, index);
        struct lot lot = {0};
        for (const struct product *product = bundle.first; product < bundle.end; product++)
            for (int side = 0; side < product_sides(product); side++) {
                lot.units += panel_units(product, side);
                lot.unit_cost += panel_cost(product, side);
            }
        lot.unit_cost = divide_up(lot.unit_cost, MAX(1, lot.units));
        for (int node = 0; node < nodes; node++) {
            lot.items = range_length(node_panels(bundle.first->matrix->pool, node));
            pass->own->lots[node * bundles + index] = lot;
        }
    }
    step->division = division_make(pass->worker, pass->own->lots, nodes, bundles);
}

static void stage_own_operands(struct step *step, struct product *product) {
    if (product->operands[0]) return;
    if (step->held) step->held->operands[0] = NULL;
    step->held = product;
    for (int side = 0; side < product_sides(product); side++)
        if (product_shares_operand(product, side))
            product->operands[side] = product->operands[0];
        else
            product_place_operand(product, side, step->pass->own->own_operands[side]);
}

static void clear(struct rows rows, int tokens, int columns) {
    for (int token = 0; token < tokens; token++) memset(row_at(rows, token), 0, columns * sizeof(float));
}

// Adds `units` of a bundle's panels to `sums`. An up projection's units, and its rows, follow the gate's.
static void add_units(struct pass *pass, const struct bundle *bundle, struct range panels, struct range units,
                      struct rows sums) {
    for (const struct product *product = bundle->first; units.end > 0; product++)
        for (int side = 0; side < product_sides(product) && units.end > 0; side++) {
            int width = cut_columns(product_type(product, side)), count = panel_units(product, side);
            struct portion portion = {
                panels,
                {MAX(0, units.first) * width, MIN(product_extent(product).columns, units.end * width)}};
            units = (struct range){units.first - count, units.end - count};
            if (units.first >= 0) continue;
            const struct product *following = product->up ? product : product + 1;
            struct destination to = product->destination;
            to.values =
                row_at(sums, side * bundle->tokens + (to.values - bundle->origin) / (ptrdiff_t)to.stride);
            to.stride = sums.stride;
            to.accumulates = true;
            multiply_portion(pass, product, side, portion, to,
                             units.end > 0 ? portion_weights(following, product->up != NULL,
                                                             whole_panels(following, panels))
                                           : NULL);
        }
}

static struct partial_panel *slot_of(const struct pass *pass, struct piece piece) {
    struct seat *seat = seat_of(pass->context, piece.slot / SLOTS_PER_WORKER, pass->worker->count);
    return seat->scratch.partial_panels[piece.slot % SLOTS_PER_WORKER];
}

static void deliver(const struct pass *pass, const struct bundle *bundle, struct range panel,
                    struct rows total) {
    int rows = rows_in_panels(bundle->first, panel);
    for (int token = 0; token < bundle->tokens; token++) {
        float *out = row_at(bundle->sums, token) + panel.first * PANEL_ROWS;
        if (bundle->first->up)
            pass->kernels->glu(pass->hparams->architecture->activation, out, row_at(total, token),
                               row_at(total, bundle->tokens + token), rows);
        else if (bundle->adds)
            pass->kernels->axpby(out, 1, row_at(total, token), 1, rows);
        else
            memcpy(out, row_at(total, token), rows * sizeof *out);
    }
}

// The pieces are added in their order, whoever finishes last, so the sum is always the same.
static void run_cut_panel(struct step *step, const struct bundle *bundle, struct piece piece,
                          struct range panel) {
    struct pass *pass = step->pass;
    int floats = product_sides(bundle->first) * bundle->tokens * PANEL_ROWS;
    struct rows own = {slot_of(pass, piece)->values, PANEL_ROWS};
    clear(own, 1, floats);
    add_units(pass, bundle, panel, piece.units, own);

    struct piece other = division_piece(&step->division, piece.node, piece.lot, piece.items.first, 0);
    struct partial_panel *total = slot_of(pass, other);
    int done = range_length(piece.units), units = division_lot(&step->division, piece.node, piece.lot)->units;
    if (atomic_fetch_add_explicit(&total->units_done, done, memory_order_acq_rel) + done < units) return;
    atomic_store_explicit(&total->units_done, 0, memory_order_relaxed);
    while (other.units.end < units) {
        other = division_piece(&step->division, piece.node, piece.lot, piece.items.first, other.units.end);
        pass->kernels->axpby(total->values, 1, slot_of(pass, other)->values, 1, floats);
    }
    deliver(pass, bundle, panel, (struct rows){total->values, PANEL_ROWS});
}

// What follows some panels of a product on their node.
static const uint8_t *weights_after(const struct step *step, const struct product *product, int node,
                                    int panel) {
    if (panel == node_panels(product->matrix->pool, node).end) {
        if (product + 1 < step->list.products + step->list.count) product++;
        panel = node_panels(product->matrix->pool, node).first;
    }
    return matrix_panel(product->matrix, product->copy, panel);
}

static void run_piece(void *state, struct piece piece) {
    struct step *step = state;
    struct bundle bundle = bundle_at(step, piece.lot);
    int first = node_panels(bundle.first->matrix->pool, piece.node).first;
    struct range panels = {first + piece.items.first, first + piece.items.end};
    stage_own_operands(step, bundle.first);
    if (piece.slot != UNCUT) {
        run_cut_panel(step, &bundle, piece, panels);
    } else if (step->groups) {
        struct rows sums = from_column(bundle.sums, panels.first * PANEL_ROWS);
        if (!bundle.adds) clear(sums, bundle.tokens, range_length(panels) * PANEL_ROWS);
        add_units(step->pass, &bundle, panels, piece.units, sums);
    } else {
        multiply_panels(step->pass, bundle.first, panels,
                        weights_after(step, bundle.first, piece.node, panels.end));
    }
}

static void run_step(struct pass *pass, struct product_list list, int groups, int most_tasks) {
    struct step step = {.pass = pass, .list = list, .groups = groups};
    divide(&step);
    division_run(&step.division, most_tasks, run_piece, &step);
    pass_barrier(pass);
}

void products_run(struct pass *pass, struct product_list list) { run_step(pass, list, 0, TASKS_PER_WORKER); }

static void add_partial_sums(struct pass *pass, int groups) {
    int hidden = pass->hparams->hidden, chunks = (int)divide_up(hidden, CHUNK);
    struct range mine = pass_share(pass, pass->tokens * chunks);
    for (int item = mine.first; item < mine.end; item++)
        for (int group = 1, first = item % chunks * CHUNK; group < groups; group++)
            pass->kernels->axpby(row_at(sum_rows(pass, 0), item / chunks) + first, 1,
                                 row_at(sum_rows(pass, group), item / chunks) + first, 1,
                                 MIN(CHUNK, hidden - first));
    pass_barrier(pass);
}

void products_run_summed(struct pass *pass, struct product_list list) {
    int groups = sum_groups(pass->hparams, pass->worker->count, pass->tokens);
    run_step(pass, list, groups, SUMMED_TASKS_PER_WORKER);
    if (groups > 1) add_partial_sums(pass, groups);
}

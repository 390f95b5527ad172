// The figures of a sweep: speed along each of its axes, and where the time goes.
#include "reports/run/run.h"

enum { MOST_BARS = 24 };
// Smaller operators are mostly fixed costs, and would stretch the roofline's axes.
static const double LEAST_PLOTTED_SHARE = 0.02;

const struct sweep_axis sweep_axes[SWEEP_AXIS_COUNT] = {
    {BY_THREADS, offsetof(struct cell_key, threads), "threads", {"threads", false, true}},
    {BY_DEPTH,
     offsetof(struct cell_key, depth),
     "context depth",
     {"tokens already in the context", false, true}},
    {BY_PARALLEL, offsetof(struct cell_key, parallel), "parallel sequences", {"sequences", true, true}},
    {BY_TOKENS, offsetof(struct cell_key, tokens), "length", {"tokens in a sample", true, true}},
};

static const char *series_name(const struct record *record, const struct cell *cell, unsigned dimensions) {
    struct text_list parts = {0};
    if (dimensions & BY_CONTENDER) LIST_ADD(parts, cell_contender(record, cell)->label);
    if (dimensions & BY_THREADS) LIST_ADD(parts, counted(cell->key.threads, "thread"));
    if (dimensions & BY_SMT) LIST_ADD(parts, cell->key.smt.is_true ? "SMT on" : "SMT off");
    if (dimensions & BY_DEPTH) text_list_add(&parts, "depth %s", count_text(cell->key.depth));
    if (dimensions & BY_PARALLEL) LIST_ADD(parts, counted(cell->key.parallel, "sequence"));
    if (dimensions & BY_TOKENS) LIST_ADD(parts, counted(cell->key.tokens, "token"));
    if (dimensions & BY_KV) text_list_add(&parts, "KV %s", cell->key.kv);
    if (dimensions & BY_PROMPT) text_list_add(&parts, "%s in", count_text(cell->key.prompt_tokens));
    const char *name = text_list_join(parts, ", ");
    return cell->tok_s.source == SOURCE_MEASURED
               ? name
               : kept_text("%s (%s)", name, source_names[cell->tok_s.source]);
}

static bool is_plotted(const struct cell *cell, enum phase phase) {
    return cell_is_ok(cell) && cell->key.phase == phase && phase != PHASE_REQUESTS && !cell->key.prefix;
}

// `varied` are the dimensions in which the phase's cells differ.
static void draw_speeds(struct page *page, const struct record *record, enum phase phase, unsigned varied,
                        const struct sweep_axis *axis) {
    struct plot plot = {kept_text("%s against %s", phase_titles[phase], axis->title), axis->axis,
                        .y = {.label = "tokens per second"}};
    struct cell_groups groups = cells_group(record->sweep.cells, axis->dimension);
    FOR_EACH (group, groups) {
        const struct cell *first = *group->values;
        if (!is_plotted(first, phase)) continue;
        plot_add_series(&plot, plot_style_of(first->tok_s.source), "%s",
                        series_name(record, first, varied & ~axis->dimension));
        FOR_EACH (cell, *group) {
            struct cell_key key = (*cell)->key;
            struct estimate speed = (*cell)->tok_s;
            if (key.threads || axis->dimension != BY_THREADS)
                plot_add_point(&plot, (struct plot_point){*key_along(&key, axis), speed.median, speed.low,
                                                          speed.high, NULL});
        }
    }
    page_plot(page, &plot);
}

void speed_section(struct page *page, const struct record *record) {
    const struct cell *first[PHASE_COUNT] = {0};
    unsigned varied[PHASE_COUNT] = {0};
    FOR_EACH (cell, record->sweep.cells) {
        enum phase phase = cell->key.phase;
        if (!is_plotted(cell, phase)) continue;
        if (!first[phase]) first[phase] = cell;
        varied[phase] |= key_differences(first[phase]->key, cell->key);
    }
    if (!first[PHASE_PREFILL] && !first[PHASE_DECODE]) return;
    bool is_swept =
        (varied[PHASE_PREFILL] | varied[PHASE_DECODE]) & (BY_THREADS | BY_DEPTH | BY_PARALLEL | BY_TOKENS);
    page_text(page, "h2", "Speed");
    page_text(page, "p class=note", "Points are medians, and each bar is a %s.", range_name(record));
    page_begin_figures(page);
    for (const struct sweep_axis *axis = sweep_axes; axis < sweep_axes + SWEEP_AXIS_COUNT; axis++)
        for (int phase = 0; phase < PHASE_COUNT; phase++)
            if (is_swept ? varied[phase] & axis->dimension : axis == sweep_axes)
                draw_speeds(page, record, phase, varied[phase], axis);
    page_end_figures(page);
}

// A line for each set of cells that differ in their users alone, and a dotted one for the target.
static void draw_latency(struct page *page, const struct record *record, bool is_first_token) {
    struct plot plot = {is_first_token ? "Time to the first token against throughput"
                                       : "Time for each token against throughput",
                        {.label = "tokens per second, of all users"},
                        .y = {.label = "milliseconds at p99"}};
    struct cell_groups groups = cells_group(record->sweep.cells, BY_PARALLEL);
    unsigned varied = 0;
    double least = INFINITY, most = 0, slowest = 0;
    FOR_EACH (group, groups) varied |= key_differences((*group->values)->key, (*groups.values->values)->key);
    FOR_EACH (group, groups) {
        plot_add_series(&plot, plot_style_of((*group->values)->tok_s.source), "%s",
                        series_name(record, *group->values, (varied & ~BY_PARALLEL) | BY_DEPTH));
        FOR_EACH (cell, *group) {
            struct plot_point point = {(*cell)->tok_s.median,
                                       (is_first_token ? (*cell)->ttft_ms : (*cell)->token_ms).p99,
                                       .label = counted((*cell)->key.parallel, "user")};
            plot_add_point(&plot, point);
            least = fmin(least, point.x);
            most = fmax(most, point.x);
            slowest = fmax(slowest, point.y);
        }
    }
    double target =
        is_first_token ? record->sweep.workload.ttft_target_ms : record->sweep.workload.latency_target_ms;
    if (target < 2 * slowest) { // a farther one would flatten the rest
        plot_add_series(&plot, PLOT_CEILING, "target");
        plot_add_point(&plot, (struct plot_point){.x = least, .y = target});
        plot_add_point(&plot, (struct plot_point){.x = most, .y = target});
    }
    page_plot(page, &plot);
}

void requests_section(struct page *page, const struct record *record) {
    bool has_requests = false;
    FOR_EACH (cell, record->sweep.cells) has_requests |= cell->users && cell_is_ok(cell);
    if (!has_requests) return;
    page_text(page, "h2", "Latency against throughput");
    page_begin_figures(page);
    draw_latency(page, record, true);
    draw_latency(page, record, false);
    page_end_figures(page);
}

static void draw_breakdown(struct page *page, struct cells cells, int least_threads) {
    struct stacked_bar bars[MOST_BARS];
    double parts[MOST_BARS][OPERATOR_COUNT] = {0};
    int count = 0;
    FOR_EACH (cell, cells) {
        if (!cell->operators.count || cell->key.threads < least_threads || count == MOST_BARS) continue;
        FOR_EACH (time, cell->operators) parts[count][time->name] = time->time_share;
        bars[count] =
            (struct stacked_bar){key_text(cell->key), SCHEMA_ENTRY(cell, cell, bound), parts[count]};
        count++;
    }
    page_stacked_bars(page, operator_names, OPERATOR_COUNT, bars, count);
}

static void add_roofs(struct plot *plot, const struct ceilings *ceilings, double left, double right) {
    double gbs = ceilings->working_set_gbs;
    for (int kind = 0; kind < ARITHMETIC_COUNT; kind++) {
        double gops = ceilings->gops[kind], ridge = gops / gbs;
        if (!(ridge > 0)) continue;
        plot_add_series(plot, PLOT_CEILING, "%s roof", arithmetic_names[kind]);
        if (kind == ARITHMETIC_INT8)
            plot_add_point(plot, (struct plot_point){.x = left, .y = fmin(gops, left * gbs)});
        plot_add_point(plot, (struct plot_point){.x = ridge, .y = gops});
        plot_add_point(plot, (struct plot_point){.x = fmax(right, 2 * ceilings->gops[ARITHMETIC_INT8] / gbs),
                                                 .y = gops});
    }
}

// A series for each operator, in the breakdown's colours. The roofs are those measured for the cell.
static void draw_roofline(struct page *page, const struct cell *cell) {
    struct plot plot = {kept_text("Roofline: %s", key_text(cell->key)),
                        .x = {"operations for each byte read", true, false}, .y = {"GOPS", true, false}};
    double left = 1, right = 1;
    FOR_EACH (time, cell->operators) {
        if (time->name == OPERATOR_WAITING) continue;
        plot_add_series(&plot, PLOT_POINTS, "%s", operator_names[time->name]);
        double intensity = time->operations_per_token / time->bytes_per_token;
        if (!(time->time_share >= LEAST_PLOTTED_SHARE && intensity > 0) || isinf(intensity)) continue;
        plot_add_point(&plot,
                       (struct plot_point){.x = intensity,
                                           .y = time->operations_per_token / time->seconds_per_token / 1e9});
        left = fmin(left, intensity / 2);
        right = fmax(right, intensity * 2);
    }
    add_roofs(&plot, &cell->ceilings.of, left, right);
    page_plot(page, &plot);
}

static void write_operators(struct page *page, const struct cell *cell) {
    page_text(page, "h3", "%s", key_text(cell->key));
    struct table table = {0};
    TABLE_COLUMNS(&table, ALIGN_LEFT, "operator");
    TABLE_COLUMNS(&table, ALIGN_RIGHT, "time", "a token", "GB/s", "GOPS", "nearest ceiling", "share of it");
    FOR_EACH (time, cell->operators) {
        double nanoseconds = time->limit ? 1e9 * time->seconds_per_token : NAN;
        if (time->seconds_per_token > 0)
            TABLE_PUT(&table, operator_names[time->name], percent_text(time->time_share),
                      seconds_text(time->seconds_per_token), number_text(time->bytes_per_token / nanoseconds),
                      number_text(time->operations_per_token / nanoseconds),
                      time->limit ? bound_names[time->limit] : "", percent_text(time->ceiling_share));
    }
    page_table(page, &table);
}

void diagnosis_section(struct page *page, const struct record *record) {
    int most_threads = 0;
    FOR_EACH (cell, record->sweep.cells)
        if (cell->operators.count) most_threads = MAX(most_threads, cell->key.threads);
    if (!most_threads) return;
    page_text(page, "h2", "Where the time goes");
    page_text(
        page, "p class=note",
        "Times and ceilings are measured; bytes and operations are the engine's own counts. Each bar ends in what limits its cell.");
    draw_breakdown(page, record->sweep.cells, record->sweep.cells.count > MOST_BARS ? most_threads : 0);

    struct cell_list explained = {
        0}; // each phase's headline, of the first contender that times its operators
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        for (int contender = 0; contender < record->sweep.contenders.count; contender++) {
            const struct cell *cell = headline_cell(record, contender, phase);
            if (cell && cell->operators.count && !cell_is_disturbed(cell) && LIST_ADD(explained, cell)) break;
        }
    page_begin_figures(page);
    FOR_EACH (cell, explained) draw_roofline(page, *cell);
    page_end_figures(page);
    FOR_EACH (cell, explained) write_operators(page, *cell);
}

// Series that are shown together, as bars, tables and plots.
#include "reports/machines/machines.h"
#include "reports/run/run.h"

enum { MOST_ENGINES = 4, MOST_SERIES = 8 };

static const char *engine_of(struct series_list engine) { return engine.values[0]->contender->engine.name; }

// The engine that people deploy comes before ours.
static int compare_engines(const void *one, const void *other) {
    return text_equals(engine_of(*(const struct series_list *)one), OUR_ENGINE) -
           text_equals(engine_of(*(const struct series_list *)other), OUR_ENGINE);
}

struct panel panel_of(struct series_list all, bool compares_models) {
    struct panel panel = {.engines = series_group(all, SAME_ENGINE), .compares_models = compares_models};
    LIST_SORT(panel.engines, compare_engines);
    panel.engines.count = MIN(panel.engines.count, MOST_ENGINES);
    FOR_EACH (engine, panel.engines) {
        engine->count = MIN(engine->count, MOST_SERIES);
        FOR_EACH (series, *engine) LIST_ADD(panel.all, *series);
    }
    panel.left_out = all.count - panel.all.count;
    for (int phase = 0; phase < PHASE_COUNT; phase++) panel.keys[phase] = series_common_key(panel.all, phase);
    return panel;
}

bool panel_is_headroom(const struct panel *panel, struct series_list engine) {
    FOR_EACH (series, engine)
        if ((*series)->source != SOURCE_MODELLED) return false;
    return engine.values[0] != panel->all.values[0];
}

const char *workload_text(const struct series *series) {
    return kept_text("%s%s%s%s%s%s%s%s", series->contender->model.name, *series->kv ? ", KV " : "",
                     series->kv, *series->routing ? ", routing " : "", series->routing,
                     *series->selection ? ", selection " : "", series->selection,
                     series->batch ? kept_text(", batch %d", series->batch) : "");
}

const char *panel_name(const struct panel *panel, const struct series *series) {
    return kept_text("%s%s%s%s", panel->compares_models ? workload_text(series) : series->machine,
                     *series->variant ? ", " : "", series->variant, series->is_folded ? ", folded" : "");
}

const char *common_key_text(struct cell_key key) {
    if (key.phase == PHASE_DECODE) return kept_text("Decode at depth %s", count_text(key.depth));
    return kept_text("Prefill %s at depth %s", count_text(key.tokens), count_text(key.depth));
}

static void add_cautions(struct text_list *notes, const struct panel *panel, struct cell_key key) {
    bool is_drawn = false;
    FOR_EACH (series, panel->all) is_drawn |= series_cell(*series, key) != NULL;
    FOR_EACH (series, panel->all) {
        const struct cell *cell = series_cell(*series, key);
        const char *name = panel_name(panel, *series), *engine = (*series)->contender->engine.name;
        if (is_drawn && !cell && (*series)->source != SOURCE_PUBLISHED)
            text_list_add_new(notes, "%s: %s has no such figure with %s, so it is not drawn.",
                              common_key_text(key), name, engine);
        if (cell && *cell->extrapolation)
            text_list_add_new(notes, "Some predictions for %s are extrapolated: %s.", engine,
                              cell->extrapolation);
        for (int flag = 0; cell && flag < FLAG_COUNT; flag++)
            if (cell_has(cell, flag))
                text_list_add_new(notes,
                                  "%s: the measurement is flagged %s; its record below says what that means.",
                                  name, cell_flag_names[flag]);
    }
}

void panel_draw_bars(struct page *page, const struct panel *panel) {
    FOR_EACH (engine, panel->engines) {
        page_begin_figures(page);
        for (int phase = 0; phase < PHASE_COUNT; phase++) {
            struct range_bars bars = {0};
            FOR_EACH (series, *engine) {
                const struct cell *cell = series_cell(*series, panel->keys[phase]);
                if (cell) LIST_ADD(bars, {"", panel_name(panel, *series), (*series)->vendor, cell->tok_s});
            }
            page_range_bars(
                page, kept_text("%s, %s, tok/s", common_key_text(panel->keys[phase]), engine_of(*engine)),
                bars, number_text);
        }
        page_end_figures(page);
    }
    page_range_legend(page);
    struct text_list notes = {0};
    for (int phase = 0; phase < PHASE_COUNT; phase++) add_cautions(&notes, panel, panel->keys[phase]);
    if (panel->left_out) text_list_add(&notes, "%d older entries are left out.", panel->left_out);
    page_list(page, "warning", notes);
}

static const char *gain_text(double ratio) { return kept_text("%+.0f%%", 100 * (ratio - 1)); }

// Of the fastest cell with SMT over the one without on the same cores.
static double smt_gain(const struct series *series, struct cell_key key) {
    double fastest = 0, gain = NAN;
    FOR_EACH (cell, series->cells) {
        const struct cell *with = *cell, *without = cell_without_smt(series->cells, with);
        if (!without || key_differences(with->key, key) & (BY_PHASE | BY_DEPTH | BY_PARALLEL) ||
            with->tok_s.median < fastest)
            continue;
        fastest = with->tok_s.median;
        gain = fastest / without->tok_s.median;
    }
    return gain;
}

static void put_or_dash(struct table *table, double value, enum source source, unit_text *unit) {
    if (isfinite(value))
        table_put_marked(table, value, source, unit);
    else
        TABLE_PUT(table, "-");
}

static void put_counter(struct table *table, const struct cell *cell, enum counter_kind kind,
                        unit_text *unit) {
    put_or_dash(table, cell->counters[kind].figure.value, cell->counters[kind].figure.source, unit);
}

void panel_write_counters(struct page *page, const struct panel *panel) {
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        struct table table = {0};
        TABLE_COLUMNS(&table, ALIGN_LEFT, panel->compares_models ? "model" : "machine", "engine");
        TABLE_COLUMNS(&table, ALIGN_RIGHT, "threads", "tok/s", "range", "SMT gain", "L3 hits", "GB/s",
                      "vector", "AMX", "watts");
        TABLE_COLUMNS(&table, ALIGN_LEFT, "limit");
        FOR_EACH (series, panel->all) {
            const struct cell *cell = series_cell(*series, panel->keys[phase]);
            if (!cell) continue;
            const char *range = range_text(cell->tok_s, number_text);
            TABLE_PUT(&table, panel_name(panel, *series), (*series)->contender->engine.name,
                      count_text(cell->key.threads ? cell->key.threads : NAN));
            TABLE_PUT_ESTIMATE(&table, cell->tok_s, number_text);
            TABLE_PUT(&table, *range ? range : "-");
            put_or_dash(&table, smt_gain(*series, panel->keys[phase]), cell->tok_s.source, gain_text);
            put_counter(&table, cell, COUNTER_L3_HIT_RATE, percent_text);
            put_or_dash(&table, cell->effective_gbs, cell->tok_s.source, number_text);
            put_counter(&table, cell, COUNTER_VECTOR_UTILIZATION, percent_text);
            put_counter(&table, cell, COUNTER_AMX_UTILIZATION, percent_text);
            put_counter(&table, cell, COUNTER_PACKAGE_WATTS, whole_text);
            TABLE_PUT(&table, SCHEMA_ENTRY(cell, cell, bound));
        }
        if (table_has_rows(&table)) page_text(page, "h4", "%s", common_key_text(panel->keys[phase]));
        page_table(page, &table);
    }
}

// A point for each value that the series has along the axis, with the key's other dimensions.
static void add_points_along(struct plot *plot, const struct series *series, struct cell_key key,
                             const struct sweep_axis *axis) {
    struct int_list seen = {0};
    FOR_EACH (cell, series->cells) {
        struct cell_key own = (*cell)->key;
        int value = *key_along(&key, axis) = *key_along(&own, axis);
        const struct cell *best = int_list_has(seen, value) || (!value && axis->dimension == BY_THREADS)
                                      ? NULL
                                      : series_cell(series, key);
        if (best) plot_add_point(plot, (struct plot_point){.x = value, .y = best->tok_s.median});
        LIST_ADD(seen, value);
    }
}

// Without figures, the same points are a table.
static void draw_sweep(struct page *page, const struct panel *panel, struct series_list engine,
                       enum phase phase, const struct sweep_axis *axis) {
    struct plot plot = {kept_text("%s against %s, %s", phase_titles[phase], axis->title, engine_of(engine)),
                        axis->axis, .y = {.label = "tokens per second"}};
    struct table table = {0};
    TABLE_COLUMNS(&table, ALIGN_LEFT, plot.title, "tok/s");
    FOR_EACH (series, engine) {
        enum source source = (*series)->source;
        struct plot_series *line = plot_add_series(&plot, plot_style_of(source), "%s: %s",
                                                   panel_name(panel, *series), source_names[source]);
        add_points_along(&plot, *series, panel->keys[phase], axis);
        struct text_list speeds = {0};
        FOR_EACH (point, line->points)
            text_list_add(&speeds, "%s: %s", count_text(point->x), marked(point->y, source, number_text));
        if (speeds.count > 1) TABLE_PUT(&table, panel_name(panel, *series), text_list_join(speeds, ", "));
        if (source == SOURCE_PUBLISHED) line->colour = vendor_colour((*series)->vendor);
        if (source == SOURCE_PUBLISHED && speeds.count < 2) line->points.count = 0;
    }
    if (page->format != TABLE_HTML)
        page_table(page, &table);
    else if (table_has_rows(&table))
        page_plot(page, &plot);
}

void panel_draw_sweeps(struct page *page, const struct panel *panel) {
    FOR_EACH (engine, panel->engines) {
        if (engine->count < 2) continue;
        bool is_folded = panel_is_headroom(panel, *engine);
        if (is_folded) page_begin_details(page, kept_text("The same plots for %s", engine_of(*engine)));
        page_begin_figures(page);
        for (const struct sweep_axis *axis = sweep_axes; axis < sweep_axes + SWEEP_AXIS_COUNT; axis++)
            for (int phase = 0; phase < PHASE_COUNT && axis->dimension != BY_TOKENS; phase++)
                draw_sweep(page, panel, *engine, phase, axis);
        page_end_figures(page);
        if (is_folded) page_end_details(page);
    }
}

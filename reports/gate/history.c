#include "analysis/regression/regression.h"
#include "reports/gate/gate.h"

enum { MOST_PLOTS = 40 }; // of a history; the cases with change points come first

static bool has_steps(const struct case_history *entry) {
    FOR_EACH (point, entry->points)
        if (point->since) return true;
    return false;
}

static void put_times(struct table *table, double before, double after, enum source source) {
    table_put_marked(table, before, source, duration_text);
    table_put_marked(table, after, source, duration_text);
    table_put(table, "%s%+.1f%%", mark_of(source), 100 * (after / before - 1));
}

static void write_steps(struct page *page, const struct history *history) {
    struct table table = {0};
    TABLE_COLUMNS(&table, ALIGN_LEFT, "case", "changed after", "first seen at");
    TABLE_COLUMNS(&table, ALIGN_RIGHT, "before", "after", "time");
    FOR_EACH (entry, history->cases)
        FOR_EACH (point, entry->points) {
            if (!point->since) continue;
            TABLE_PUT(&table, entry->name, point->since, point->revision);
            put_times(&table, point->level / point->step, point->level, entry->source);
        }
    if (!table_has_rows(&table))
        page_text(page, "p", "No case has a change point that stands out from its noise.");
    page_table(page, &table);
}

static void write_plot(struct page *page, const struct case_history *entry, bool is_gate) {
    struct plot plot = {entry->name, .x = {"revision, oldest first", .ticks_at_points = true},
                        .y = {.label = kept_text("us a %s", time_unit_names[entry->per])}};
    plot_add_series(&plot, PLOT_POINTS, "%s",
                    is_gate ? "derived from each gate's ratio" : source_names[entry->source]);
    FOR_EACH (point, entry->points)
        plot_add_point(&plot, (struct plot_point){point->place, .y = 1e6 * point->seconds});
    plot_add_series(&plot, PLOT_CEILING, "%s", is_gate ? "" : "median between change points");
    FOR_EACH (point, entry->points) {
        const char *label =
            point->since ? kept_text("%.8s %+.0f%%", point->revision, 100 * (point->step - 1)) : "";
        plot_add_point(&plot, (struct plot_point){point->place, 1e6 * point->level, .label = label});
    }
    page_plot(page, &plot);
}

static void write_plots(struct page *page, const struct history *history) {
    int plots = 0;
    page_begin_figures(page);
    for (int stepped = 1; stepped >= 0; stepped--)
        FOR_EACH (entry, history->cases)
            if (has_steps(entry) == stepped && plots++ < MOST_PLOTS)
                write_plot(page, entry, history->record->kind == RECORD_GATE);
    page_end_figures(page);
    if (plots > MOST_PLOTS)
        page_text(page, "p class=note", "%d of the %d cases are plotted.", MOST_PLOTS, plots);
}

static void write_trends(struct page *page, const struct history *history) {
    struct table table = {0};
    TABLE_COLUMNS(&table, ALIGN_LEFT, "case");
    TABLE_COLUMNS(&table, ALIGN_RIGHT, "revisions", "first", "last", "time");
    FOR_EACH (entry, history->cases) {
        TABLE_PUT(&table, entry->name, kept_text("%d", entry->points.count));
        put_times(&table, entry->points.values->seconds,
                  entry->points.values[entry->points.count - 1].seconds, entry->source);
    }
    page_begin_details(page, "Every case, first and last");
    page_table(page, &table);
    page_end_details(page);
}

void history_section(struct page *page, struct records records) {
    struct histories histories = histories_of(records);
    FOR_EACH (history, histories) {
        const struct record *record = history->record;
        const char *model = record->sweep.contenders.count ? record->sweep.contenders.values->model.name : "";
        struct text_list revisions = history->revisions;
        page_text(page, "h2", "History: %s%s%s%s%s", record_kind_names[record->kind], *model ? " of " : "",
                  model, *record->machine.cpu ? " on " : "", record->machine.cpu);
        page_text(
            page, "p class=note", "%d revisions, from %s to %s, in the order they were first measured. %s",
            revisions.count, revisions.values[0], revisions.values[revisions.count - 1],
            record->kind == RECORD_GATE
                ? "Each head's time is its base's times the gate's ratio, and a change point is a gate's verdict."
                : "A change point is a step that lasts for two revisions; a change in the machine's load makes one too, so confirm it with \"moebench gate\".");
        write_steps(page, history);
        if (page->format == TABLE_HTML) write_plots(page, history);
        write_trends(page, history);
    }
}

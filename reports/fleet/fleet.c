#include "reports/fleet/fleet.h"

#include "reports/run/run.h"

enum { MOST_PLOTS = 4, MOST_OUTLIERS_SHOWN = 4 };

void fleet_explain(struct record *record) {
    FOR_EACH (node, record->fleet->nodes) {
        if (node->status == NODE_UNMATCHED) node->reason = "no other node has the same CPU and measurements";
        if (node->status == NODE_INCONCLUSIVE)
            node->reason = *node->reason ? kept_text("the order could not be checked: %s", node->reason)
                           : node->set_aside.count ? "measure it again"
                                                   : "the other nodes' figures were set aside";
        if (node->status == NODE_INCOMPLETE)
            node->reason = node->is_unfinished ? "its measurement has not finished"
                                               : "it lacks figures that most nodes have";
    }
}

static const char *summary(const struct fleet *fleet) {
    int sound = 0;
    FOR_EACH (node, fleet->nodes) sound += node->status == NODE_OK;
    if (fleet->verdict == FLEET_FAULTS)
        return kept_text("Nodes that need attention: %d of %d.", fleet->nodes.count - sound,
                         fleet->nodes.count);
    if (fleet->verdict == FLEET_INCONCLUSIVE)
        return kept_text("No fault shows, but %d of %d nodes could not be judged in full.",
                         fleet->nodes.count - sound, fleet->nodes.count);
    if (fleet->verdict == FLEET_UNEVEN)
        return kept_text("The %d nodes differ too much on the figures marked uneven for one to stand out.",
                         fleet->nodes.count);
    return kept_text("The %d nodes are alike: none is clearly more than %g%% below the typical rate.", sound,
                     fleet->tolerance_percent);
}

static struct text_list node_findings(const struct fleet_node *node) {
    struct text_list findings = {0};
    text_list_add_new(&findings, "%s", node->reason);
    int shown = node->outliers.count > MOST_OUTLIERS_SHOWN + 1 ? MOST_OUTLIERS_SHOWN : node->outliers.count;
    for (int index = 0; index < shown; index++) {
        const struct outlier *outlier = &node->outliers.values[index];
        text_list_add(&findings, "%.0f%% slower: %s: %s %s against %s", 100 * outlier->shortfall,
                      outlier->name, number_text(outlier->value), fleet_unit_names[outlier->unit],
                      number_text(outlier->typical));
    }
    if (shown < node->outliers.count)
        text_list_add(&findings, "and on %d more figures", node->outliers.count - shown);
    FOR_EACH (entry, node->set_aside)
        text_list_add(&findings, "set aside, %s of %s: %s",
                      entry->cells ? counted(entry->cells, "cell") : "the probe", entry->record,
                      entry->reason);
    FOR_EACH (fact, node->differences)
        text_list_add(&findings, "%s: %s, where most have %s", fact->name, fact->text, fact->other);
    if (node->probes > 1)
        text_list_add(&findings, "%d probes have this name, and the newest counts; --host tells nodes apart",
                      node->probes);
    return findings;
}

// Nodes with nothing to say are left out.
static void write_findings(struct page *page, const struct fleet *fleet) {
    struct table table = {0};
    TABLE_COLUMNS(&table, ALIGN_LEFT, "node", "status", "finding");
    FOR_EACH (node, fleet->nodes) {
        struct text_list findings = node_findings(node);
        for (int index = 0; index < findings.count; index++)
            TABLE_PUT(&table, index ? "" : node->name, index ? "" : node_status_names[node->status],
                      findings.values[index]);
    }
    FOR_EACH (message, fleet->unreadable) TABLE_PUT(&table, "?", "unreadable", *message);
    page_table(page, &table);
}

static const char *worst_node(const struct fleet_figure *figure) {
    const struct node_value *worst = NULL;
    FOR_EACH (node, figure->values)
        if (!worst || fabs(node->value - figure->worst) < fabs(worst->value - figure->worst)) worst = node;
    return worst && figure->worst != figure->best ? worst->name : "";
}

static void write_figures(struct page *page, const struct fleet *fleet) {
    bool cpus_differ = false;
    FOR_EACH (figure, fleet->figures) cpus_differ |= !text_equals(figure->cpu, fleet->figures.values->cpu);
    struct table table = {0};
    TABLE_COLUMNS(&table, ALIGN_LEFT, "CPU", "measured", "unit");
    TABLE_COLUMNS(&table, ALIGN_RIGHT, "nodes", "typical", "best", "worst");
    TABLE_COLUMNS(&table, ALIGN_LEFT, "worst node", "note");
    FOR_EACH (figure, fleet->figures)
        TABLE_PUT(&table, cpus_differ ? figure->cpu : "", figure->title, fleet_unit_names[figure->unit],
                  kept_text("%d", figure->values.count), number_text(figure->typical),
                  number_text(figure->best), number_text(figure->worst), worst_node(figure),
                  figure->uneven ? "uneven" : "");
    page_table(page, &table);
}

// A simulated node's figures are set aside, unless the record is of release 0.1.0.
static struct text_list cautions_of(const struct record *record) {
    FOR_EACH (node, record->fleet->nodes)
        if (node->set_aside.count) return (struct text_list){0};
    return record_cautions(record);
}

void fleet_write_text(const struct record *record, FILE *file) {
    struct page page = {.file = file, .format = TABLE_TERMINAL};
    write_figures(&page, record->fleet);
    write_findings(&page, record->fleet);
    page_list(&page, "warning", cautions_of(record));
    text_print(file, "%s", summary(record->fleet));
}

static void plot_figure(struct page *page, const struct fleet *fleet, const struct fleet_figure *figure) {
    struct plot plot = {figure->title,
                        {.label = "nodes, in the order of their names"},
                        .y = {.label = fleet_unit_names[figure->unit]}};
    for (int outliers = 0; outliers < 2; outliers++) {
        plot_add_series(&plot, PLOT_POINTS, outliers ? "outlier" : "measured");
        for (int index = 0; index < fleet->nodes.count; index++) {
            const struct fleet_node *node = &fleet->nodes.values[index];
            const struct node_value *own = LIST_NAMED(figure->values, node->name);
            if (own && (LIST_NAMED(node->outliers, figure->title) != NULL) == outliers)
                plot_add_point(
                    &plot, (struct plot_point){index + 1, own->value, .label = outliers ? node->name : NULL});
        }
    }
    plot_add_series(&plot, PLOT_CEILING, "typical");
    for (int end = 0; end < 2; end++)
        plot_add_point(&plot, (struct plot_point){end * (fleet->nodes.count + 1), .y = figure->typical});
    page_plot(page, &plot);
}

static double width_of(const struct fleet_figure *figure) { return fabs(log(figure->best / figure->worst)); }

static int widest_first(const void *one, const void *other) {
    return (width_of(one) < width_of(other)) - (width_of(one) > width_of(other));
}

void fleet_section(struct page *page, struct records records) {
    const struct record *record = records_last(records, RECORD_FLEET);
    if (!record) return;
    struct fleet fleet = *record->fleet;
    page_text(page, "h2", "The fleet");
    page_sentence(page, "p", summary(&fleet));
    page_list(page, "warning", cautions_of(record));
    write_findings(page, &fleet);
    LIST_SORT(fleet.figures, widest_first);
    page_begin_figures(page);
    for (int index = 0; index < MIN(MOST_PLOTS, fleet.figures.count); index++)
        plot_figure(page, &fleet, &fleet.figures.values[index]);
    page_end_figures(page);
    write_figures(page, record->fleet);
}

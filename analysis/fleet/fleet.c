#include "analysis/fleet/internal.h"
#include "results/statistics/statistics.h"

static const double DEVIATIONS = 3.5, NORMAL_PER_MEDIAN_DEVIATION = 1.4826; // Iglewicz and Hoaglin's rule
static const double LATENCY_TOLERANCES = 3; // a latency varies more from run to run than a rate
enum { SWEEP_CELLS = 6 };

struct node_list {
    LIST_OF(struct gathered_node *);
};

// In merits: logarithms that are larger for the better node.
struct merit_range {
    double typical, worst, best;
    double allowance, tolerance; // how far below typical a node may be, and the least that this can be
};

// Of two nodes the better is typical.
static struct merit_range range_of(struct samples merits, double tolerance) {
    struct merit_range range = {samples_quantile(merits, merits.count > 2 ? 0.5 : 1),
                                samples_quantile(merits, 0), samples_quantile(merits, 1), tolerance,
                                tolerance};
    struct samples distances = {0};
    FOR_EACH (merit, merits) LIST_ADD(distances, fabs(*merit - range.typical));
    if (merits.count > 2)
        range.allowance =
            fmax(tolerance, DEVIATIONS * NORMAL_PER_MEDIAN_DEVIATION * samples_quantile(distances, 0.5));
    return range;
}

// `holders` are the nodes, all of that CPU, that have a measure like `first`.
static struct fleet_figure compare_figure(const char *cpu, struct node_list holders,
                                          struct node_measure first, double tolerance) {
    double sign = first.unit == IN_NS ? -1 : 1;
    struct samples merits = {0};
    FOR_EACH (node, holders) LIST_ADD(merits, sign * log(LIST_NAMED((*node)->measures, first.title)->value));
    struct merit_range range =
        range_of(merits, -log1p(-tolerance) * (first.unit == IN_NS ? LATENCY_TOLERANCES : 1));
    struct fleet_figure figure = {first.title,
                                  cpu,
                                  first.unit,
                                  SOURCE_MEASURED,
                                  exp(sign * range.typical),
                                  exp(sign * range.worst),
                                  .best = exp(sign * range.best)};
    double worst_kept = range.best;
    FOR_EACH (holder, holders) {
        struct gathered_node *node = *holder;
        const struct node_measure *measure = LIST_NAMED(node->measures, first.title);
        LIST_ADD(figure.values, {node->of.name, measure->value});
        node->compared++;
        node->speeds += first.unit == IN_TOK_S;
        // A sweep has dozens of cells, so a speed is given the benefit of its interval.
        double own = sign * log(measure->value), at_best = fmax(own, sign * log(measure->high));
        if (own >= range.typical - range.allowance || at_best >= range.typical - range.tolerance)
            worst_kept = fmin(worst_kept, fmin(at_best, own + 2 * range.tolerance));
        else
            LIST_ADD(node->of.outliers,
                     {first.title, first.unit, measure->value, figure.typical, -expm1(own - range.typical)});
    }
    // Half of a fleet being slow moves the median and makes no outlier, yet is no even fleet.
    double fast = samples_quantile(merits, first.unit == IN_TOK_S ? 0.75 : 1);
    figure.uneven = fast - worst_kept > 2 * range.tolerance || range.typical - worst_kept > range.tolerance;
    return figure;
}

// Whether figures of it were set aside, and no other run made up for them.
static bool is_in_doubt(const struct gathered_node *node) {
    FOR_EACH (title, node->doubted)
        if (!LIST_NAMED(node->measures, *title)) return true;
    FOR_EACH (entry, node->of.set_aside)
        if (!entry->cells) return true;
    return false;
}

static void compare_nodes_of(const char *cpu, struct gathered_nodes nodes, struct fleet *fleet) {
    struct node_list members = {0};
    LIST(struct node_measure) measures = {0};
    FOR_EACH (node, nodes) {
        if (!text_equals(node->of.cpu, cpu)) continue;
        LIST_ADD(members, node);
        FOR_EACH (measure, node->measures)
            if (!LIST_NAMED(measures, measure->title)) LIST_ADD(measures, *measure);
    }
    bool has_doubted = false;
    FOR_EACH (node, members) has_doubted |= is_in_doubt(*node);
    FOR_EACH (node, members) (*node)->has_doubted_peer = has_doubted;
    FOR_EACH (measure, measures) {
        struct node_list holders = {0}, others = {0};
        FOR_EACH (node, members)
            LIST_ADD(*(LIST_NAMED((*node)->measures, measure->title) ? &holders : &others), *node);
        if (holders.count > 1)
            LIST_ADD(fleet->figures, compare_figure(cpu, holders, *measure, fleet->tolerance_percent / 100));
        FOR_EACH (node, others) (*node)->lacks_figures |= holders.count > others.count;
    }
}

// What more than half of the nodes that tell the fact have; NULL where nothing is so common.
static const struct node_fact *usual_fact(struct gathered_nodes nodes, const char *name) {
    LIST(const struct node_fact *) told = {0};
    FOR_EACH (node, nodes)
        if (LIST_NAMED(node->facts, name)) LIST_ADD(told, LIST_NAMED(node->facts, name));
    FOR_EACH (fact, told) {
        int alike = 0;
        FOR_EACH (other, told) alike += text_equals((*fact)->text, (*other)->text);
        if (2 * alike > told.count) return *fact;
    }
    return NULL;
}

static void compare_facts(struct gathered_nodes nodes) {
    struct usual {
        const char *name;
        const struct node_fact *fact;
    };
    LIST(struct usual) usuals = {0};
    FOR_EACH (node, nodes)
        FOR_EACH (fact, node->facts) {
            if (!LIST_NAMED(usuals, fact->name))
                LIST_ADD(usuals, {fact->name, usual_fact(nodes, fact->name)});
            const struct node_fact *usual = LIST_NAMED(usuals, fact->name)->fact;
            if (!usual || text_equals(usual->text, fact->text)) continue;
            if (!fact->slack || fabs(usual->number - fact->number) > fact->slack)
                LIST_ADD(node->of.differences, {fact->name, fact->text, usual->text});
        }
}

// A fault slows more than one cell of a sweep, whereas in a large fleet chance slows one.
static void conclude(struct gathered_node *node) {
    if (node->speeds >= SWEEP_CELLS && node->of.outliers.count == 1 &&
        node->of.outliers.values->unit == IN_TOK_S)
        node->of.outliers.count = 0;
    if (node->of.outliers.count) node_set_status(node, NODE_OUTLIER, "");
    if (is_in_doubt(node) || (!node->compared && node->has_doubted_peer))
        node_set_status(node, NODE_INCONCLUSIVE, "");
    if (!node->compared) node_set_status(node, NODE_UNMATCHED, "");
    if (node->lacks_figures) node_set_status(node, NODE_INCOMPLETE, "");
    if (node->open_check) node_set_status(node, NODE_INCONCLUSIVE, node->open_check);
}

void fleet_analyse(struct records records, struct record *fleet_record) {
    struct fleet *fleet = fleet_record->fleet;
    struct gathered_nodes nodes = nodes_gather(records);
    struct text_list cpus = {0};
    FOR_EACH (node, nodes)
        if (text_list_find(cpus, node->of.cpu) < 0) LIST_ADD(cpus, node->of.cpu);
    FOR_EACH (cpu, cpus) compare_nodes_of(*cpu, nodes, fleet);
    compare_facts(nodes);

    fleet->verdict = FLEET_EVEN;
    FOR_EACH (figure, fleet->figures)
        if (figure->uneven) fleet->verdict = FLEET_UNEVEN;
    FOR_EACH (node, nodes) {
        conclude(node);
        LIST_ADD(fleet->nodes, node->of);
        if ((node->of.status != NODE_OK && node->of.status != NODE_INCONCLUSIVE) || fleet->unreadable.count)
            fleet->verdict = FLEET_FAULTS;
        if (node->of.status == NODE_INCONCLUSIVE && fleet->verdict == FLEET_EVEN)
            fleet->verdict = FLEET_INCONCLUSIVE;
        FOR_EACH (record, node->records)
            fleet_record->machine.simulated_topology |= (*record)->machine.simulated_topology;
    }
}

// The cells of many records, regrouped by what can be compared.
#include "analysis/evidence/evidence.h"

// A contender's label names what differs from the record's others, which may be just the model or the engine.
static const char *variant_of(const struct record *record, const struct contender *contender) {
    if (record->sweep.contenders.count > 1 && !text_equals(contender->label, contender->engine.name) &&
        !text_equals(contender->label, contender->model.name))
        return contender->label;
    return *contender->engine.flags ? contender->engine.flags : contender->engine.isa;
}

static bool share(const struct series *one, const struct series *other, enum series_trait trait) {
    if (trait == SAME_MACHINE) return text_equals(one->machine, other->machine);
    if (trait == SAME_VENDOR) return one->vendor == other->vendor;
    if (trait == SAME_ENGINE) return text_equals(one->contender->engine.name, other->contender->engine.name);
    return same_model(one->contender->model.id, other->contender->model.id) &&
           (trait == SAME_MODEL ||
            (text_equals(one->kv, other->kv) && text_equals(one->routing, other->routing) &&
             text_equals(one->selection, other->selection) && one->batch == other->batch));
}

// The series that the cell belongs to, moved to the front.
static struct series *series_for(struct series_list *all, const struct record *record, const char *machine,
                                 const struct cell *cell) {
    const struct workload_facts *workload = &record->sweep.workload;
    bool is_routed = !text_equals(workload->routing, "model") && !text_equals(workload->routing, "uniform");
    struct series wanted = {.machine = machine,
                            .contender = cell_contender(record, cell),
                            .source = cell->tok_s.source,
                            .variant = variant_of(record, cell_contender(record, cell)),
                            .kv = text_equals(cell->key.kv, "f16") ? "" : cell->key.kv,
                            .routing = is_routed ? workload->routing : "",
                            .selection = text_is_empty(workload->selection) ? "" : workload->selection,
                            .batch = workload->batch == DEFAULT_BATCH ? 0 : workload->batch};
    int at = 0;
    for (; at < all->count; at++) {
        const struct series *known = all->values[at];
        if (share(known, &wanted, SAME_MACHINE) && share(known, &wanted, SAME_WORKLOAD) &&
            share(known, &wanted, SAME_ENGINE) && known->source == wanted.source &&
            text_equals(known->variant, wanted.variant))
            break;
    }
    if (at == all->count) {
        wanted.vendor = machine_vendor(&record->machine);
        LIST_ADD(*all, KEEP(wanted));
    }
    const struct series *series = all->values[at];
    for (; at > 0; at--) all->values[at] = all->values[at - 1];
    return (struct series *)(all->values[0] = series);
}

static void add_record(struct series_list *all, const struct record *record, const char *machine) {
    FOR_EACH (cell, record->sweep.cells) {
        if (!cell_is_ok(cell) || cell->key.prefix || cell->key.phase == PHASE_REQUESTS ||
            cell_objection(record, cell))
            continue;
        struct series *series = series_for(all, record, machine, cell);
        int at = 0;
        while (at < series->cells.count &&
               !keys_differ_only_in(series->cells.values[at]->key, cell->key, BY_CONTENDER | BY_KV))
            at++;
        if (at == series->cells.count) LIST_ADD(series->cells, cell);
        series->cells.values[at] = cell;
        if (text_list_find(series->commands, record->command) < 0)
            LIST_ADD(series->commands, record->command);
        series->is_folded |= cell->folded.is_true;
    }
}

struct series_list series_of(struct records records, struct records predictions) {
    struct series_list all = {0};
    records = records_by_age(records);
    struct text_list names = machine_names(records);
    for (int index = 0; index < records.count; index++)
        add_record(&all, records.values[index], names.values[index]);
    for (int index = predictions.count; index-- > 0;)
        add_record(&all, predictions.values[index], machine_name(predictions.values[index]));
    return all;
}

struct series_groups series_group(struct series_list all, enum series_trait trait) {
    struct series_groups groups = {0};
    FOR_EACH (series, all) {
        int at = 0;
        while (at < groups.count && !share(groups.values[at].values[0], *series, trait)) at++;
        if (at == groups.count) LIST_ADD(groups, {0});
        LIST_ADD(groups.values[at], *series);
    }
    return groups;
}

const struct cell *series_cell(const struct series *series, struct cell_key key) {
    unsigned free = BY_CONTENDER | BY_KV | BY_SMT | (key.threads ? 0 : BY_THREADS) |
                    (key.phase == PHASE_DECODE ? BY_TOKENS : 0);
    const struct cell *best = NULL;
    FOR_EACH (cell, series->cells)
        if (keys_differ_only_in((*cell)->key, key, free) &&
            (!best || (*cell)->tok_s.median > best->tok_s.median))
            best = *cell;
    return best;
}

struct cell_key series_common_key(struct series_list all, enum phase phase) {
    struct cell_key best = {.phase = phase, .tokens = DEFAULT_PROMPT_TOKENS, .parallel = 1};
    int most = 0;
    FOR_EACH (series, all)
        FOR_EACH (cell, (*series)->cells) {
            struct cell_key key = {
                .phase = phase, .tokens = (*cell)->key.tokens, .depth = (*cell)->key.depth, .parallel = 1};
            if ((*cell)->key.phase != phase || (most == all.count && key.depth >= best.depth)) continue;
            int count = 0;
            FOR_EACH (other, all) count += series_cell(*other, key) != NULL;
            if (count < most || (count == most && key.depth >= best.depth)) continue;
            most = count;
            best = key;
        }
    return best;
}

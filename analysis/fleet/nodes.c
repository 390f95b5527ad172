// Sorts records by the node that they describe, and takes from them what is compared between nodes.
#include "analysis/evidence/evidence.h"
#include "analysis/fleet/internal.h"
#include "results/kinds/probe.h"

// ---- Measures

static void add_measure(struct gathered_node *node, const char *what, const char *where, enum fleet_unit unit,
                        double value, double high) {
    if (!(value > 0)) return;
    struct node_measure measure = {kept_text("%s, %s", what, where), unit, value, high},
                        *older = LIST_NAMED(node->measures, measure.title);
    if (older)
        *older = measure;
    else
        LIST_ADD(node->measures, measure);
}

// A node that has lost cores is compared on those that it has.
static const char *cores_text(const struct record *record, int cores) {
    return cores == record->machine.cores ? "all cores"
                                          : kept_text("%d core%s", cores, cores == 1 ? "" : "s");
}

static void add_ceilings(struct gathered_node *node, const struct record *record, const struct rates *rates) {
    const char *cores = cores_text(record, rates->cores);
    add_measure(node, "memory bandwidth", cores, IN_GBS, rates->read_gbs, NAN);
    for (int kind = 0; kind < ARITHMETIC_COUNT; kind++)
        add_measure(node, kept_text("%s peak", arithmetic_names[kind]), cores, IN_GOPS, rates->gops[kind],
                    NAN);
}

// Of the parts that read their own memory.
static struct rates slowest_of(struct rates_list parts) {
    struct rates slowest = UNMEASURED_RATES;
    FOR_EACH (part, parts) {
        if (part->cpu_node != part->memory_node) continue;
        if (parts.count > 1) slowest.read_gbs = fmin(slowest.read_gbs, part->read_gbs);
        slowest.latency_ns = fmax(slowest.latency_ns, part->latency_ns);
    }
    return slowest;
}

// One weak CCD or one memory node's missing module barely shows in the whole machine's figure.
static void add_survey(struct gathered_node *node, const struct record *record, const struct survey *survey) {
    add_ceilings(node, record, survey_widest(survey));
    if (survey->ceilings.count > 1) add_ceilings(node, record, survey->ceilings.values);
    add_measure(node, "memory bandwidth", "slowest L3 domain", IN_GBS,
                slowest_of(survey->l3_domains).read_gbs, NAN);
    add_measure(node, "memory bandwidth", "slowest memory node", IN_GBS, slowest_of(survey->nodes).read_gbs,
                NAN);
    add_measure(node, "memory latency", "slowest memory node", IN_NS, slowest_of(survey->nodes).latency_ns,
                NAN);
}

static void add_cell(struct gathered_node *node, const struct record *record, const struct cell *cell) {
    if (!cell_is_ok(cell) || cell->tok_s.source != SOURCE_MEASURED) return;
    const struct contender *contender = cell_contender(record, cell);
    const char *routing = record->sweep.workload.routing, *selection = record->sweep.workload.selection;
    struct text_list title = {0};
    text_list_add(&title, "%s %s %d", contender->model.name, phase_names[cell->key.phase], cell->key.tokens);
    bool is_of_requests = cell->key.phase == PHASE_REQUESTS;
    if (is_of_requests)
        text_list_add(&title, "prompt %d, users %d", cell->key.prompt_tokens, cell->key.parallel);
    else if (cell->key.parallel > 1)
        text_list_add(&title, "parallel %d", cell->key.parallel);
    if (cell->key.rate) text_list_add(&title, "rate %g", cell->key.rate);
    if (cell->key.depth) text_list_add(&title, "depth %d", cell->key.depth);
    if (cell->key.prefix) text_list_add(&title, "prefix %d", cell->key.prefix);
    if (cell->key.smt.is_true) LIST_ADD(title, "SMT");
    if (!text_equals(cell->key.kv, "f16")) text_list_add(&title, "KV %s", cell->key.kv);
    if (!text_equals(routing, "model")) text_list_add(&title, "routing %s", routing);
    if (!text_is_empty(selection)) text_list_add(&title, "selection %s", selection);
    if (!text_equals(contender->label, OUR_ENGINE)) LIST_ADD(title, contender->label);
    // At a set rate, every node that keeps up has the same total.
    if (is_of_requests) LIST_ADD(title, cell->key.rate ? "each user" : "total");
    struct estimate tok_s = cell->key.rate ? requests_user_tok_s(cell) : cell->tok_s;
    const char *what = text_list_join(title, ", "),
               *where = contender->engine.server ? "as served" : cores_text(record, cell->key.cores);
    enum objection objection = cell_objection(record, cell);
    if (objection) {
        set_aside_add(&node->of.set_aside, record, cell, objection);
        text_list_add(&node->doubted, "%s, %s", what, where);
    } else {
        add_measure(node, what, where, IN_TOK_S, tok_s.median, tok_s.high);
    }
}

// ---- Facts

static void add_fact(struct gathered_node *node, struct node_fact fact) {
    if (text_is_empty(fact.text) && !fact.number) return;
    if (fact.number) fact.text = kept_text("%.0f", fact.number);
    struct node_fact *older = LIST_NAMED(node->facts, fact.name);
    if (older)
        *older = fact;
    else
        LIST_ADD(node->facts, fact);
}

static const char *setting_value(const struct record *record, const char *name) {
    const struct setting *setting = LIST_NAMED(record->settings, name);
    return setting ? setting->value : "";
}

static void add_facts(struct gathered_node *node, const struct record *record) {
    const struct machine *machine = &record->machine;
    const struct node_fact facts[] = {
        {"CPU", .text = machine->cpu},
        {"sockets", .number = machine->sockets},
        {"cores", .number = machine->cores},
        {"memory nodes", .number = machine->nodes},
        {"memory modules", .number = machine->dimms.filled},
        {"memory MT/s", .number = machine->dimms.mts},
        {"kernel", .text = machine->kernel},
        {"governor", .text = setting_value(record, "governor")},
        {"boost", .text = setting_value(record, "boost")},
        {"SMT", .text = setting_value(record, "smt")},
        {"huge pages", .text = setting_value(record, "huge_pages")},
        {"NUMA balancing", .text = setting_value(record, "numa_balancing")},
        {"CPU quota", .text = setting_value(record, "cpu_quota")},
        {"moebench build", .text = record->build.hash},
        {"batch size", .number = record->sweep.workload.batch},
        {"thread placement", .text = record->sweep.workload.placement},
        // The firmware keeps a slightly different amount of memory on each machine.
        {"GiB of memory", .number = rint((double)machine->memory_bytes / (1 << 30)), .slack = 1},
    };
    for (int index = 0; index < COUNT_OF(facts); index++) add_fact(node, facts[index]);
    FOR_EACH (contender, record->sweep.contenders) {
        const struct engine_facts *engine = &contender->engine;
        add_fact(node, (struct node_fact){"instruction set", .text = engine->isa});
        add_fact(node, (struct node_fact){kept_text("build of %s", contender->label), .text = engine->hash});
        if (!engine_is_ours(engine))
            add_fact(node, (struct node_fact){kept_text("flags of %s", contender->label),
                                              .text = *engine->flags ? engine->flags : "none"});
    }
    add_fact(node, (struct node_fact){"NUMA policy", .text = record->sweep.workload.numa});
    const struct setting *load = LIST_NAMED(record->settings, "other_load");
    if (load && (*load->problem || !LIST_NAMED(node->facts, "other load")))
        add_fact(node, (struct node_fact){"other load", .text = *load->problem ? "yes" : "no"});
}

// ---- Nodes

static void read_outcome(struct gathered_node *node) {
    const struct record *of_job = records_last(node->records, RECORD_JOB),
                        *probe = records_last(node->records, RECORD_PROBE),
                        *run = records_last(node->records, RECORD_RUN);
    const struct fleet_job *job = of_job ? of_job->job : NULL;
    // An acceptance that was left open ends its job with a status too, which is no fault of the node.
    if (probe && acceptance_is_open(&probe->probe->acceptance))
        FOR_EACH (check, probe->probe->acceptance.checks)
            if (!check->passed.is_known && !node->open_check) node->open_check = check->finding;
    bool has_all = job && (!job->runs_model || (run && run->sweep.complete.is_true));
    if (job && job->state == JOB_FAILED && !(node->open_check && has_all))
        node_set_status(node, NODE_FAILED, job->reason);
    if (job && job->state == JOB_TIMED_OUT) node_set_status(node, NODE_TIMED_OUT, job->reason);
    if (probe)
        FOR_EACH (check, probe->probe->acceptance.checks)
            if (is_known_false(check->passed)) node_set_status(node, NODE_FAILED, check->finding);
    if (run)
        FOR_EACH (cell, run->sweep.cells)
            if (cell->status == CELL_FAILED) node_set_status(node, NODE_FAILED, cell->reason);
    node->of.is_unfinished =
        (job && (!probe || (job->runs_model && !run))) || (run && !run->sweep.complete.is_true);
    if (node->of.is_unfinished) node_set_status(node, NODE_INCOMPLETE, "");
}

static void read_node(struct gathered_node *node) {
    FOR_EACH (each, node->records) {
        const struct record *record = *each;
        if (record->probe && record_objection(record))
            set_aside_add(&node->of.set_aside, record, NULL, record_objection(record));
        else if (record->probe)
            add_survey(node, record, &record->probe->survey);
        FOR_EACH (cell, record->sweep.cells) add_cell(node, record, cell);
        add_facts(node, record);
        if (*record->machine.cpu) node->of.cpu = record->machine.cpu;
        node->of.probes += record->kind == RECORD_PROBE;
    }
    read_outcome(node);
}

// With its last slash.
static int folder_length(const struct record *record) { return (int)(basename(record->path) - record->path); }

static bool share_folder(const struct record *one, const struct record *other) {
    return folder_length(one) == folder_length(other) && !strncmp(one->path, other->path, folder_length(one));
}

// The length of the folders that every path starts with, or -1 where all lie in one folder.
static int common_length(struct records records) {
    const struct record *first = records.values[0];
    int length = folder_length(first);
    bool is_one_folder = true;
    FOR_EACH (record, records) {
        is_one_folder &= share_folder(first, *record);
        while (length &&
               (first->path[length - 1] != '/' || strncmp(first->path, (*record)->path, length) != 0))
            length--;
    }
    return is_one_folder ? -1 : length;
}

// The host, else the folder where folders differ, else the label, else the file.
static const char *node_name(const struct record *record, int common) {
    if (*record->host) return record->host;
    if (common >= 0 && folder_length(record) > common)
        return kept_text("%.*s", folder_length(record) - common - 1, record->path + common);
    const char *file = basename(record->path), *dot = strrchr(file, '.');
    return *record->label ? record->label : dot ? kept_text("%.*s", (int)(dot - file), file) : file;
}

// Where a node was given a job, only what lies beside its newest job counts, so that an earlier success
// cannot stand in for a failure.
static struct records of_newest_job(struct records records) {
    const struct record *job = records_last(records, RECORD_JOB);
    struct records beside = {0};
    FOR_EACH (record, records)
        if (!job || share_folder(*record, job)) LIST_ADD(beside, *record);
    return beside;
}

static int compare_names(const void *one, const void *other) {
    return strverscmp(((const struct gathered_node *)one)->of.name,
                      ((const struct gathered_node *)other)->of.name);
}

struct gathered_nodes nodes_gather(struct records records) {
    struct gathered_nodes nodes = {0};
    struct records sorted = records_by_age(records);
    int common = common_length(sorted);
    FOR_EACH (record, sorted) {
        const char *name = node_name(*record, common);
        struct gathered_node *node = LIST_NAMED(nodes, name);
        if (!node) node = LIST_ADD(nodes, {.of = {name, "", .reason = ""}});
        LIST_ADD(node->records, *record);
    }
    LIST_SORT(nodes, compare_names);
    FOR_EACH (node, nodes) {
        node->records = of_newest_job(node->records);
        read_node(node);
    }
    return nodes;
}

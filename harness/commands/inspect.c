#include "harness/engines/engines.h"
#include "reports/explain/explain.h"
#include "results/kinds/inspection.h"

struct inspect_request {
    const char *name;
    int layers, depth, sequences, batch;
    enum kv_type kv;
    uint64_t memory_bytes;
    bool json, lists;
};

static struct token_cost cost_of(struct operator_work decode, struct operator_work prefill, int batch) {
    return (struct token_cost){decode.bytes, work_operations(decode), work_operations(prefill) / batch};
}

static void add_work(struct inspection *facts, const struct model *model,
                     const struct inspect_request *request) {
    int batch = facts->batch = request->batch;
    struct work decode = model_work(model, (struct pass_size){1, 1, request->depth, request->kv});
    struct work prefill = model_work(model, (struct pass_size){1, batch, request->depth, request->kv});
    facts->total = cost_of(work_total(&decode), work_total(&prefill), batch);
    for (enum operator_kind kind = 0; kind < OPERATOR_WAITING; kind++)
        LIST_ADD(facts->operators, {kind, cost_of(decode.operators[kind], prefill.operators[kind], batch)});
}

static void add_sizes(struct inspection *facts, const struct model *model,
                      const struct inspect_request *request) {
    struct model_stats stats = model_stats(model);
    facts->parameters = stats.parameters;
    facts->active_parameters = stats.active_parameters;
    facts->weight_bytes = stats.weight_bytes;
    facts->expert_bytes = stats.expert_bytes;
    for (int type = 0; type < TYPE_COUNT; type++)
        if (stats.bytes_by_type[type])
            LIST_ADD(facts->bytes_by_type, {type_traits[type].name, stats.bytes_by_type[type]});
    facts->depth = request->depth;
    facts->parallel = request->sequences;
    facts->kv = kv_type_names[request->kv];
    facts->kv_bytes = request->sequences * (double)model_kv_bytes(model, request->kv, request->depth);
    facts->recurrent_state_bytes = request->sequences * (double)model_kv_bytes(model, request->kv, 0);
    facts->separate_value_bytes =
        request->sequences * (double)model_separate_value_bytes(model, request->kv, request->depth);
}

static struct model_outline outline_of(const struct model *model) {
    const struct hparams *hparams = &model->hparams;
    return (struct model_outline){
        .name = without_paths(model->name),
        .architecture = hparams->architecture->name,
        .layers = model->full_layers,
        .layers_run = hparams->layers,
        .hidden = hparams->hidden,
        .vocabulary = hparams->vocabulary,
        .experts = hparams->experts,
        .experts_used = hparams->experts_used,
        .shared_experts = hparams->shared_experts,
        .kv_rank = latent_kv_rank(hparams),
        .trained_context = hparams->trained_context,
    };
}

static void add_fit(struct inspection *facts, const struct model *model,
                    const struct inspect_request *request, const struct topology *topology) {
    struct context_size size = {
        .sequences = request->sequences,
        .positions = request->depth + request->batch,
        .batch = MAX(request->batch, request->sequences),
        .outputs = request->sequences,
        .rewind = request->batch,
        .threads = topology->core_count,
        .kv = request->kv,
    };
    struct memory_limits limits = {facts->budget_bytes, topology->last_level_bytes, .may_fold = true};
    struct memory_plan plan = {0};
    struct error refusal;
    facts->can_run = plan_memory(model, &size, limits, &plan, &refusal);
    facts->fits_in_memory = facts->can_run && !plan_is_folded(&plan);
    facts->whole_bytes = plan.whole_bytes;
    if (!facts->can_run)
        facts->reason = without_paths(refusal.message);
    else if (!facts->fits_in_memory)
        facts->fold = plan_fold(&plan);
}

// Of a stand-in, only the totals say anything about the model.
static void keep_totals(struct inspection *facts, const struct model *model) {
    facts->model = (struct model_outline){
        facts->model.name, facts->model.architecture, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN};
    facts->source = SOURCE_MODELLED;
    facts->rough = facts->reason = model->rough.reason;
    facts->bytes_by_type.count = facts->operators.count = facts->depth = 0;
    facts->kv_bytes = facts->separate_value_bytes = NAN;
    facts->whole_bytes = facts->weight_bytes;
    facts->fits_in_memory = facts->weight_bytes <= facts->budget_bytes;
}

static void print_inspection(const struct model *model, const struct inspect_request *request,
                             const struct topology *topology) {
    struct record *record = record_new(RECORD_INSPECT);
    struct inspection *facts = record->inspection;
    facts->source = SOURCE_DERIVED;
    facts->model = outline_of(model);
    add_sizes(facts, model, request);
    add_work(facts, model, request);
    facts->budget_bytes =
        request->memory_bytes ? request->memory_bytes : limits_read(THIS_MACHINE).budget_bytes;
    if (model->rough.reason)
        keep_totals(facts, model);
    else
        add_fit(facts, model, request, topology);
    (request->json ? record_print : inspection_write)(record, stdout);
}

static void print_catalogue(void) {
    puts("Models:");
    for (int index = 0; catalogue_model_at(index); index++) printf("  %s\n", catalogue_model_at(index));
    printf("Quantisations:\n ");
    for (int index = 0; catalogue_quantisation_at(index); index++)
        printf(" %s", catalogue_quantisation_at(index));
    putchar('\n');
}

static bool read_options(int argc, char **argv, struct inspect_request *request, struct error *error) {
    struct option_row model = model_option(&request->name);
    model.required = false;
    // clang-format off
    const struct option_row rows[] = {
        model,
        {"depth", 'd', "N", "Tokens in the context (default 0)",
         parse_int, &request->depth, .most = MAX_TOKENS, .aliases = {"n-depth"}},
        kv_option(&request->kv),
        {"parallel", 0, "N", "Sequences, each with a cache of its own",
         parse_int, &request->sequences, .least = 1, .most = MAX_SEQUENCES},
        layers_option(&request->layers),
        batch_option(&request->batch),
        {"memory", 0, "BYTES", "The memory to fit into, such as 512G (default: what is free here)",
         parse_bytes, &request->memory_bytes, .least = 1, .most = INT64_MAX / 2},
        {"list", 0, NULL, "List the catalogue's models and quantisations", parse_flag, .destination = &request->lists},
        json_option(&request->json),
        {0},
    };
    // clang-format on
    struct usage usage = {
        .summary =
            "Shows what a model holds, what a token costs, and whether it fits. It reads headers alone.",
        .examples =
            "  moebench inspect -m kimi-k2.5:q4_k_s -d 16k\n  moebench inspect -m model.gguf --json\n  moebench inspect --list",
        .rows = rows};
    return options_parse(argc, argv, &usage, error) &&
           (request->name || request->lists ||
            FAIL(error, STATUS_BAD_INPUT, "--model MODEL is required; --list names the built-in ones"));
}

bool inspect_command(int argc, char **argv, struct error *error) {
    struct inspect_request request = {.sequences = 1, .batch = DEFAULT_BATCH};
    if (!read_options(argc, argv, &request, error)) return false;
    if (request.lists) {
        print_catalogue();
        return true;
    }
    struct model *model = model_open_or_stand_in(request.name, request.layers, error);
    if (!model) return false;
    struct topology *topology = topology_open(error);
    bool opened = topology != NULL;
    if (opened) {
        print_inspection(model, &request, topology);
        topology_close(topology);
    }
    model_close(model);
    return opened;
}

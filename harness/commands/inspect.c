#include "engine/forward/forward.h"
#include "engine/model/model.h"
#include "harness/commands.h"
#include "harness/run/workload.h"
#include "harness/shared_options.h"
#include "reports/inspection.h"
#include "results/privacy.h"
#include "results/record.h"
#include "runtime/runtime.h"

struct request {
    const char *name;
    int layers, depth, sequences, batch;
    enum kv_type kv;
    uint64_t memory_bytes;
    bool json, lists;
};

static json_t *operators_describe(const struct work *decode, const struct work *prefill, int prompt_tokens) {
    json_t *operators = json_array();
    for (int kind = 0; kind < OPERATOR_WAITING; kind++) {
        json_array_append_new(
            operators, json_pack("{ss sf sf sf}", "name", operator_names[kind], "bytes_per_token",
                                 decode->operators[kind].bytes, "operations_per_token",
                                 operations_of(decode->operators[kind]), "prefill_operations_per_token",
                                 operations_of(prefill->operators[kind]) / prompt_tokens));
    }
    return operators;
}

static json_t *work_describe(const struct model *model, const struct request *request) {
    struct work decode = model_work(model, (struct pass_size){1, 1, request->depth, request->kv});
    struct work prefill =
        model_work(model, (struct pass_size){1, request->batch, request->depth, request->kv});
    return json_pack("{sf sf sf si so}", "bytes_per_token", work_total(&decode).bytes, "operations_per_token",
                     operations_of(work_total(&decode)), "prefill_operations_per_token",
                     operations_of(work_total(&prefill)) / request->batch, "batch", request->batch,
                     "operators", operators_describe(&decode, &prefill, request->batch));
}

static json_t *sizes_describe(const struct model *model, const struct request *request) {
    struct model_stats stats = model_stats(model);
    json_t *types = json_object();
    for (int type = 0; type < TYPE_COUNT; type++)
        if (stats.bytes_by_type[type])
            json_object_set_new(types, type_traits[type].name,
                                json_integer((json_int_t)stats.bytes_by_type[type]));
    json_int_t sequences = request->sequences;
    return json_pack(
        "{sI sI sI sI so si si ss sI sI}", "parameters", (json_int_t)stats.parameters, "active_parameters",
        (json_int_t)stats.active_parameters, "weight_bytes", (json_int_t)stats.weight_bytes, "expert_bytes",
        (json_int_t)stats.expert_bytes, "bytes_by_type", types, "depth", request->depth, "parallel",
        request->sequences, "kv", kv_type_names[request->kv], "kv_bytes",
        sequences * (json_int_t)model_kv_bytes(model, request->kv, request->depth), "separate_value_bytes",
        sequences * (json_int_t)model_separate_value_bytes(model, request->kv, request->depth));
}

static json_t *shape_describe(const struct model *model) {
    const struct hparams *hparams = &model->hparams;
    return json_pack("{so ss si si si si si si si si si}", "name", json_without_paths(model->name),
                     "architecture", hparams->architecture->name, "layers", model->full_layers, "layers_run",
                     hparams->layers, "hidden", hparams->hidden, "vocabulary", hparams->vocabulary, "experts",
                     hparams->experts, "experts_used", hparams->experts_used, "shared_experts",
                     hparams->shared_experts, "kv_rank", latent_kv_rank(hparams), "trained_context",
                     hparams->trained_context);
}

static json_t *fit_describe(const struct model *model, const struct request *request,
                            const struct topology *topology) {
    uint64_t budget = request->memory_bytes ? request->memory_bytes : limits_read(THIS_MACHINE).budget_bytes;
    struct context_size size = {request->sequences,
                                request->depth + request->batch,
                                MAX(request->batch, request->sequences),
                                request->sequences,
                                request->batch,
                                topology->core_count,
                                request->kv};
    struct memory_plan plan = {0};
    struct error refusal;
    bool runs = plan_memory(model, &size, (struct memory_limits){budget, topology->last_level_bytes, true},
                            &plan, &refusal);
    json_t *fit =
        json_pack("{sI sI sb sb}", "whole_bytes", (json_int_t)plan.whole_bytes, "budget_bytes",
                  (json_int_t)budget, "fits_in_memory", runs && !plan_is_folded(&plan), "can_run", runs);
    if (!runs)
        json_object_set_new(fit, "reason", json_without_paths(refusal.message));
    else if (plan_is_folded(&plan))
        json_object_set_new(fit, "fold", fold_describe(&plan));
    return fit;
}

static void print_inspection(const struct model *model, const struct request *request,
                             const struct topology *topology) {
    json_t *record = record_new("inspect");
    json_object_set_new(record, "source", json_string("derived"));
    json_object_set_new(record, "model", shape_describe(model));
    json_object_update_new(record, sizes_describe(model, request));
    json_object_update_new(record, work_describe(model, request));
    json_object_update_new(record, fit_describe(model, request, topology));
    if (request->json)
        record_print(record, stdout);
    else
        inspection_write(record, stdout);
    json_decref(record);
}

static void print_catalogue(void) {
    puts("Models:");
    for (int index = 0; catalogue_model_at(index); index++) printf("  %s\n", catalogue_model_at(index));
    printf("Quantisations:\n ");
    for (int index = 0; catalogue_quantisation_at(index); index++)
        printf(" %s", catalogue_quantisation_at(index));
    putchar('\n');
}

static bool read_options(int argc, char **argv, struct request *request, struct error *error) {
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
    struct request request = {.sequences = 1, .batch = DEFAULT_BATCH};
    if (!read_options(argc, argv, &request, error)) return false;
    if (request.lists) {
        print_catalogue();
        return true;
    }
    struct model *model = model_open(request.name, request.layers, error);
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

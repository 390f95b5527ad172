#include <math.h>
#include <stdlib.h>

#include "common/memory.h"
#include "harness/access_trace.h"
#include "harness/commands.h"
#include "harness/cpu_options.h"
#include "harness/shared_options.h"
#include "probes/cpu_catalogue.h"
#include "reports/cache_table.h"
#include "results/record.h"

static const double MEBIBYTE = 1 << 20;

struct cache_options {
    const char *model, *cpu, *cpus, *routing;
    int layers, threads, sockets, depth;
    enum placement_policy policy;
    enum kv_type kv;
    uint64_t l3_bytes;
    bool json;
};

// A catalogue CPU as a topology, so that threads are placed on it as they would be on the real one.
static struct topology topology_of(const json_t *cpu, int sockets) {
    int domains = (int)fmax(1, field_number(cpu, "l3_domains")), cores = (int)field_number(cpu, "cores");
    struct topology topology = {.cpu_count = sockets * cores,
                                .core_count = sockets * cores,
                                .l3_domain_count = sockets * domains,
                                .node_count = sockets,
                                .l2_bytes = (uint64_t)(fmax(0, field_number(cpu, "l2_mib")) * MEBIBYTE),
                                .l3_domain_bytes =
                                    (uint64_t)(fmax(0, field_number(cpu, "l3_mib")) * MEBIBYTE / domains)};
    topology.cpus = allocate(topology.cpu_count, sizeof *topology.cpus);
    for (int core = 0; core < topology.core_count; core++)
        topology.cpus[core] =
            (struct cpu){core, core, (int)((int64_t)core * domains / cores), core / cores, false};
    return topology;
}

static bool lay_out_on(struct topology topology, const struct cache_options *options,
                       struct cache_layout *layout, struct error *error) {
    if (options->l3_bytes) topology.l3_domain_bytes = options->l3_bytes;
    if (!topology.l3_domain_bytes)
        return FAIL(error, STATUS_BAD_INPUT, "the size of this CPU's L3 is not known; give --l3");
    struct placement placement;
    if (!placement_choose(&topology, options->threads ? options->threads : topology.core_count, false,
                          options->policy, &placement, error))
        return !options->cpu ? false
                             : FAIL(error, STATUS_BAD_INPUT, "-t: %s has %d cores in all", options->cpu,
                                    topology.core_count);
    *layout = cache_layout_of(&topology, &placement);
    placement_free(&placement);
    return true;
}

static bool lay_out(const struct cache_options *options, struct cache_layout *layout, struct error *error) {
    if (!options->cpu) {
        if (options->sockets) return FAIL(error, STATUS_BAD_INPUT, "--sockets needs --cpu");
        struct topology *topology = topology_open(error);
        bool done = topology && lay_out_on(*topology, options, layout, error);
        topology_close(topology);
        return done;
    }
    json_t *catalogue = cpus_load(options->cpus, error);
    const json_t *cpu = catalogue ? cpu_catalogue_find(catalogue, options->cpu, error) : NULL;
    struct topology topology = cpu ? topology_of(cpu, MAX(1, options->sockets)) : (struct topology){0};
    bool done = cpu && lay_out_on(topology, options, layout, error);
    free(topology.cpus);
    json_decref(catalogue);
    return done;
}

static json_t *describe_outcome(const struct cache_layout *layout, struct traced_decode decode) {
    struct cache_outcome outcome = access_trace_header(layout, decode);
    return json_pack("{s:s, s:f, s:f, s:o?, s:o?, s:o}", "source", "modelled", "cache_bytes",
                     outcome.cache_bytes, "bytes_per_token", round(outcome.all.bytes), "lru",
                     json_real(outcome.all.rates[POLICY_LRU]), "scan_resistant",
                     json_real(outcome.all.rates[POLICY_SCAN_RESISTANT]), "classes",
                     cache_classes_describe(&outcome));
}

static void answer(const struct cache_options *options, const struct cache_layout *layout,
                   struct traced_decode decode) {
    int threads = 0;
    for (int domain = 0; domain < layout->domains; domain++) threads += layout->threads[domain];
    json_t *record = record_new("cache");
    json_object_update_new(record,
                           json_pack("{s:{s:o}, s:o, s:i, s:i, s:i, s:s, s:o, s:o}", "model", "name",
                                     json_text("%s", decode.model->name), "cpu",
                                     json_text("%s", options->cpu ? options->cpu : "this machine"), "threads",
                                     threads, "l3_domains", layout->domains, "depth", options->depth, "kv",
                                     kv_type_names[options->kv], "routing", json_text("%s", options->routing),
                                     "hit_rate", describe_outcome(layout, decode)));
    // Where any thread may take any row, each private cache must hold whatever is to hit: they act as one.
    if (layout->domains > 1)
        json_object_set_new(
            record, "hit_rate_unpinned",
            describe_outcome(&(struct cache_layout){1, layout->capacities, layout->threads}, decode));
    if (options->json)
        record_print(record, stdout);
    else
        cache_table_write(record, stdout);
    json_decref(record);
}

static bool answer_for_model(const struct cache_options *options, const struct cache_layout *layout,
                             struct error *error) {
    struct model *model = model_open(options->model, options->layers, error);
    if (!model) return false;
    struct routing *routing = NULL;
    bool done =
        !model->hparams.experts || routing_open(options->routing, &model->hparams, 1, &routing, error);
    if (done && model->hparams.experts && !routing)
        done = FAIL(
            error, STATUS_BAD_INPUT,
            "--routing model needs the weights: use `moebench run`, or record one with `moebench trace`");
    if (done) answer(options, layout, (struct traced_decode){model, routing, options->depth, options->kv});
    if (routing) routing_close(routing);
    model_close(model);
    return done;
}

bool cache_command(int argc, char **argv, struct error *error) {
    struct cache_options options = {.routing = "uniform"};
    const struct option_row rows[] = {
        model_option(&options.model),
        {"cpu", 0, "NAME", "A catalogue CPU (this machine)", parse_text, .destination = &options.cpu},
        sockets_option(&options.sockets),
        cpus_option(&options.cpus),
        {"l3", 0, "SIZE", "The L3 of one domain, such as the share that a guest gets", parse_bytes,
         &options.l3_bytes, .least = 1 << 16, .most = 1LL << 40},
        threads_option(&options.threads),
        placement_option(&options.policy),
        {"depth", 'd', "TOKENS", "Tokens already in the context (0)", parse_int, &options.depth,
         .most = MAX_TOKENS},
        kv_option(&options.kv),
        {"routing", 0, "KIND", "uniform, zipf:S or trace:FILE (uniform)", parse_text,
         .destination = &options.routing},
        layers_option(&options.layers),
        json_option(&options.json),
        {0},
    };
    const struct usage usage = {
        .summary =
            "Models how much of a decoded token's reads the caches serve, by tensor class. It loads no weights.",
        .examples =
            "  moebench cache -m kimi-k2.5:q4_k_s --cpu epyc-9175f -d 16k\n  moebench cache -m model.gguf --routing zipf:1",
        .rows = rows};
    struct cache_layout layout;
    if (!options_parse(argc, argv, &usage, error) || !lay_out(&options, &layout, error)) return false;
    bool done = answer_for_model(&options, &layout, error);
    cache_layout_free(&layout);
    return done;
}

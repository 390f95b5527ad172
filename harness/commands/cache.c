#include "analysis/hardware/hardware.h"
#include "harness/run/run.h"
#include "reports/explain/explain.h"
#include "results/kinds/inspection.h"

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
static struct topology topology_of(const struct cpu_spec *cpu, int sockets) {
    int domains = MAX(1, cpu->l3_domains), cores = cpu->cores;
    struct topology topology = {.cpu_count = sockets * cores,
                                .core_count = sockets * cores,
                                .l3_domain_count = sockets * domains,
                                .node_count = sockets,
                                .l2_bytes = (uint64_t)(fmax(0, cpu->l2_mib) * MEBIBYTE),
                                .l3_domain_bytes = (uint64_t)(fmax(0, cpu->l3_mib) * MEBIBYTE / domains)};
    topology.cpus = keep(topology.cpu_count, sizeof *topology.cpus);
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
    struct cpu_catalogue catalogue = {0};
    if (!cpu_catalogue_load(options->cpus, &catalogue, error)) return false;
    struct machine_config config = {.sockets = options->sockets};
    const struct cpu_spec *cpu = cpu_read(catalogue, options->cpu, &config, error);
    return cpu && config_settle(cpu, &config, &(struct text_list){0}, error) &&
           lay_out_on(topology_of(cpu, config.sockets), options, layout, error);
}

static struct hit_rates hit_rates_of(struct cache_layout layout, struct traced_decode decode) {
    struct cache_outcome outcome = access_trace_header(layout, decode);
    return (struct hit_rates){
        .source = SOURCE_MODELLED,
        .cache_bytes = outcome.cache_bytes,
        .bytes_per_token = round(outcome.all.bytes),
        .lru = outcome.all.rates[POLICY_LRU],
        .scan_resistant = outcome.all.rates[POLICY_SCAN_RESISTANT],
        .classes = cache_classes(&outcome),
    };
}

static void answer(const struct cache_options *options, struct cache_layout layout,
                   struct traced_decode decode) {
    struct record *record = record_new(RECORD_CACHE);
    struct cache_estimate *cache = record->cache;
    cache->model.name = decode.model->name;
    cache->cpu = options->cpu ? options->cpu : "this machine";
    FOR_EACH (domain, layout) cache->threads += domain->threads;
    cache->l3_domains = layout.count;
    cache->depth = options->depth;
    cache->kv = kv_type_names[options->kv];
    cache->routing = options->routing;
    cache->hit_rate = hit_rates_of(layout, decode);
    // Where any thread may take any row, each private cache must hold whatever is to hit: they act as one.
    if (layout.count > 1)
        cache->hit_rate_unpinned = hit_rates_of((struct cache_layout){1, .values = layout.values}, decode);
    (options->json ? record_print : cache_estimate_write)(record, stdout);
}

static bool answer_for_model(const struct cache_options *options, struct cache_layout layout,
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
        {"l3", 0, "SIZE", "The L3 of one domain, such as the share that a VM gets", parse_bytes,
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
    return options_parse(argc, argv, &usage, error) && lay_out(&options, &layout, error) &&
           answer_for_model(&options, layout, error);
}

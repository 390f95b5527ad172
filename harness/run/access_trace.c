// What the caches would serve of a model's reads: traced from a running context, or laid out from its header.
#include <assert.h>
#include <pthread.h>

#include "harness/run/internal.h"

enum {
    CACHE_MULTIPLE = 16, // a trace this many times the caches has outlived whatever they held
    LEAST_PASSES = 8,    // enough to tell the weights of every token from an expert chosen twice
    MOST_PASSES = 256,
};

static const double TRACE_SECONDS = 0.25;

struct cache_layout cache_layout_of(const struct topology *topology, const struct placement *placement) {
    struct cache_layout layout = {0};
    struct cache_domain *domain = NULL;
    for (const struct cpu *cpu = placement->cpus; cpu < placement->cpus + placement->threads; cpu++) {
        bool is_first = !domain;
        if (is_first || cpu->l3_domain != cpu[-1].l3_domain)
            domain = LIST_ADD(layout, {.bytes = topology->l3_domain_bytes});
        if (is_first || cpu->core != cpu[-1].core) domain->bytes += topology->l2_bytes;
        domain->threads++;
    }
    return layout;
}

struct read_trace {
    struct cache_layout layout;
    struct cache_model *model;
    pthread_mutex_t lock;
};

static void record_read(void *state, const struct worker *worker, enum operator_kind kind,
                        const void *address, size_t bytes) {
    struct read_trace *trace = state;
    int domain = 0;
    for (int index = worker->index; index >= trace->layout.values[domain].threads; domain++)
        index -= trace->layout.values[domain].threads;
    pthread_mutex_lock(&trace->lock);
    cache_model_read(trace->model, domain, kind, (uintptr_t)address, bytes);
    pthread_mutex_unlock(&trace->lock);
}

struct cache_outcome access_trace_run(struct cache_layout layout, struct measurement *measurement,
                                      double pass_bytes) {
    struct read_trace trace = {layout, cache_model_create(layout, pass_bytes), PTHREAD_MUTEX_INITIALIZER};
    double wanted = 0, deadline = clock_seconds() + TRACE_SECONDS;
    FOR_EACH (domain, layout) wanted += CACHE_MULTIPLE * (double)domain->bytes;
    context_observe(measurement->context, (struct observer){.read = record_read, .state = &trace});
    for (int passes = 1; passes <= MOST_PASSES; passes++) {
        measurement->run_pass(measurement);
        if (passes >= LEAST_PASSES && passes * pass_bytes >= wanted) break;
        if (clock_seconds() > deadline || cache_model_is_full(trace.model)) break;
    }
    context_observe(measurement->context, (struct observer){0});
    return cache_model_finish(trace.model);
}

struct tensor_walk {
    struct cache_layout layout;
    struct cache_model *model;
    int threads;
    uint64_t address; // of the next tensor; every token walks the same ones
};

static void read_split(const struct tensor_walk *walk, int read_class, uint64_t address, uint64_t bytes) {
    for (int domain = 0, before = 0; domain < walk->layout.count; domain++) {
        uint64_t first = bytes * before / walk->threads;
        before += walk->layout.values[domain].threads;
        uint64_t end = bytes * before / walk->threads;
        cache_model_read(walk->model, domain, read_class, address + first, end - first);
    }
}

static void read_whole(struct tensor_walk *walk, int read_class, uint64_t bytes) {
    read_split(walk, read_class, walk->address, bytes);
    walk->address += bytes;
}

static void walk_layer(struct tensor_walk *walk, const struct model *model, int layer,
                       const int32_t *experts) {
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        const struct tensor *tensor = model_tensor(model, role, layer);
        if (!tensor->extent.columns || !role_is_streamed(role)) continue;
        uint64_t bytes = tensor_copy_bytes(tensor);
        if (role_is_expert(role)) {
            for (int choice = 0; choice < model->hparams.experts_used; choice++)
                read_split(walk, OPERATOR_EXPERTS, walk->address + experts[choice] * bytes, bytes);
            walk->address += bytes * tensor->extent.copies;
        } else {
            int kind = role_operator(role);
            read_whole(walk, kind == OPERATOR_EXPERTS ? CLASS_SHARED : kind, bytes * tensor->extent.copies);
        }
    }
}

// A recurrent state is written where it was just read, so the caches serve the same share of both. A
// selection is a few runs of rows, which lie elsewhere for each token.
static void walk_states(struct tensor_walk *walk, const struct layer_spec *spec, struct traced_decode decode,
                        int token) {
    enum { SELECTED_RUNS = 16 };
    for (int kind = 0; kind < STATE_COUNT; kind++) {
        uint64_t held = state_bytes(spec, kind, decode.kv, decode.depth),
                 read = state_read_bytes(spec, kind, decode.kv, decode.depth);
        uint64_t runs = read < held ? SELECTED_RUNS : 1, slack = (held - read) / runs + 1;
        for (uint64_t run = 0; read && run < runs; run++)
            read_split(walk, OPERATOR_ATTENTION,
                       walk->address + run * (held / runs) + random_at(walk->address + run, token) % slack,
                       read / runs);
        walk->address += held;
    }
}

struct cache_outcome access_trace_header(struct cache_layout layout, struct traced_decode decode) {
    const struct hparams *hparams = &decode.model->hparams;
    struct work work = model_work(decode.model, (struct pass_size){1, 1, decode.depth, decode.kv});
    struct tensor_walk walk = {layout, .model = cache_model_create(layout, work_total(&work).bytes)};
    FOR_EACH (domain, layout) walk.threads += domain->threads;
    assert(walk.threads > 0);
    int32_t *experts = keep(hparams->experts_used, sizeof *experts);
    int tokens = 0;
    for (; tokens < MOST_PASSES && !cache_model_is_full(walk.model); tokens++) {
        walk.address = 0;
        for (int layer = 0; layer < hparams->layers; layer++) {
            if (layer_is_routed(hparams, layer)) routing_choose(decode.routing, layer, tokens, experts);
            walk_states(&walk, &hparams->specs[layer], decode, tokens);
            walk_layer(&walk, decode.model, layer, experts);
        }
        walk_layer(&walk, decode.model, NO_LAYER, experts);
    }
    struct cache_outcome outcome = cache_model_finish(walk.model);
    outcome.all.bytes /= tokens;
    for (int index = 0; index < CLASS_COUNT; index++) outcome.classes[index].bytes /= tokens;
    return outcome;
}

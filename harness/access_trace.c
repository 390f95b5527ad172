#include "harness/access_trace.h"

#include <pthread.h>
#include <stdlib.h>

#include "common/memory.h"
#include "engine/model/model.h"
#include "runtime/runtime.h"

enum {
    CACHE_MULTIPLE = 16, // a trace this many times the caches has outlived whatever they held
    LEAST_PASSES = 8,    // enough to tell the weights of every token from an expert chosen twice
    MOST_PASSES = 256,
};

static const double TRACE_SECONDS = 0.25;

struct cache_layout cache_layout_of(const struct topology *topology, const struct placement *placement) {
    struct cache_layout layout = {0, allocate(placement->threads, sizeof(uint64_t)),
                                  allocate(placement->threads, sizeof(int))};
    for (const struct cpu *cpu = placement->cpus; cpu < placement->cpus + placement->threads; cpu++) {
        bool is_first = cpu == placement->cpus;
        if (is_first || cpu->l3_domain != cpu[-1].l3_domain)
            layout.capacities[layout.domains++] = topology->l3_domain_bytes;
        if (is_first || cpu->core != cpu[-1].core)
            layout.capacities[layout.domains - 1] += topology->l2_bytes;
        layout.threads[layout.domains - 1]++;
    }
    return layout;
}

void cache_layout_free(struct cache_layout *layout) {
    free(layout->capacities);
    free(layout->threads);
}

struct recorder {
    const struct cache_layout *layout;
    struct cache_model *model;
    pthread_mutex_t lock;
};

static void record_read(void *state, const struct worker *worker, enum operator_kind kind,
                        const void *address, size_t bytes) {
    struct recorder *recorder = state;
    int domain = 0;
    for (int end = recorder->layout->threads[0]; end <= worker->index;
         end += recorder->layout->threads[domain])
        domain++;
    pthread_mutex_lock(&recorder->lock);
    cache_model_read(recorder->model, domain, kind, (uintptr_t)address, bytes);
    pthread_mutex_unlock(&recorder->lock);
}

struct cache_outcome access_trace_run(const struct cache_layout *layout, struct traced_run run) {
    struct recorder recorder = {layout,
                                cache_model_create(layout->domains, layout->capacities, run.pass_bytes),
                                PTHREAD_MUTEX_INITIALIZER};
    double wanted = 0, deadline = clock_seconds() + TRACE_SECONDS;
    for (int domain = 0; domain < layout->domains; domain++)
        wanted += CACHE_MULTIPLE * (double)layout->capacities[domain];
    context_observe(run.context, (struct observer){.read = record_read, .state = &recorder});
    for (int passes = 1; passes <= MOST_PASSES; passes++) {
        run.run_pass(run.state);
        if (passes >= LEAST_PASSES && passes * run.pass_bytes >= wanted) break;
        if (clock_seconds() > deadline || cache_model_is_full(recorder.model)) break;
    }
    context_observe(run.context, (struct observer){0});
    struct cache_outcome outcome = cache_model_replay(recorder.model);
    cache_model_free(recorder.model);
    return outcome;
}

struct walk {
    const struct cache_layout *layout;
    struct cache_model *model;
    int threads;
    uint64_t address; // of the next tensor; every token walks the same ones
};

static void read_split(const struct walk *walk, int read_class, uint64_t address, uint64_t bytes) {
    for (int domain = 0, before = 0; domain < walk->layout->domains;
         before += walk->layout->threads[domain++]) {
        uint64_t first = bytes * before / walk->threads;
        uint64_t end = bytes * (before + walk->layout->threads[domain]) / walk->threads;
        cache_model_read(walk->model, domain, read_class, address + first, end - first);
    }
}

static void read_whole(struct walk *walk, int read_class, uint64_t bytes) {
    read_split(walk, read_class, walk->address, bytes);
    walk->address += bytes;
}

static void walk_layer(struct walk *walk, const struct model *model, int layer, const int32_t *experts) {
    for (enum role role = ROLE_LM_HEAD; role_is_matrix(role); role++) {
        const struct tensor *tensor = model_tensor(model, role, layer);
        if (!tensor->extent.columns || role == ROLE_KEY_EXPAND) continue; // only long prompts read that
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

struct cache_outcome access_trace_header(const struct cache_layout *layout, struct traced_decode decode) {
    const struct hparams *hparams = &decode.model->hparams;
    struct work work = model_work(decode.model, (struct pass_size){1, 1, decode.depth, decode.kv});
    struct walk walk = {
        layout, cache_model_create(layout->domains, layout->capacities, work_total(&work).bytes), 0, 0};
    for (int domain = 0; domain < layout->domains; domain++) walk.threads += layout->threads[domain];
    uint64_t kv_bytes = model_kv_bytes(decode.model, decode.kv, decode.depth) / hparams->layers;
    int32_t *experts = allocate(hparams->experts_used, sizeof *experts);
    int tokens = 0;
    for (; tokens < MOST_PASSES && !cache_model_is_full(walk.model); tokens++) {
        walk.address = 0;
        for (int layer = 0; layer < hparams->layers; layer++) {
            if (layer_is_routed(hparams, layer)) routing_choose(decode.routing, layer, tokens, experts);
            read_whole(&walk, OPERATOR_ATTENTION, kv_bytes);
            walk_layer(&walk, decode.model, layer, experts);
        }
        walk_layer(&walk, decode.model, NO_LAYER, experts);
    }
    struct cache_outcome outcome = cache_model_replay(walk.model);
    outcome.all.bytes /= tokens;
    for (int index = 0; index < CLASS_COUNT; index++) outcome.classes[index].bytes /= tokens;
    cache_model_free(walk.model);
    free(experts);
    return outcome;
}

#include "harness/session.h"

#include "runtime/runtime.h"

bool session_open(struct session *session, struct session_options options, struct error *error) {
    *session = (struct session){.options = options};
    session->kernels = kernels_select(options.isa, error);
    if (!session->kernels) return false;
    session->model = model_open(options.model, options.layers, error);
    if (!session->model) return false;
    session->topology = topology_open(error);
    if (!session->topology) return false;
    struct limits limits = limits_read(THIS_MACHINE);
    if (!options.threads)
        session->options.threads = limits_usable_cpus(&limits, session->topology->core_count);
    if (!options.batch) session->options.batch = DEFAULT_BATCH;
    return true;
}

bool session_load(struct session *session, struct context_size size, struct error *error) {
    size.threads = session->options.threads;
    size.kv = session->options.kv;
    if (!size.batch) size.batch = session->options.batch;
    if (!size.sequences) size.sequences = 1;
    if (!size.outputs) size.outputs = size.sequences;

    struct memory_limits limits = {.budget_bytes = limits_read(THIS_MACHINE).budget_bytes,
                                   .last_level_bytes = session->topology->last_level_bytes};
    struct memory_plan plan;
    if (!plan_memory(session->model, &size, limits, &plan, error)) return false;

    session->placement = placement_any(session->topology, size.threads);
    session->team = team_create(session->topology, &session->placement, error);
    if (!session->team) return false;
    struct numa_plan numa = numa_plan_for(session->topology, session->options.numa, &session->placement);
    session->weights = weights_load(session->model, &plan, numa, session->team, error);
    if (!session->weights) return false;
    session->context = context_create(session->weights, session->kernels, &size, &plan, session->team, error);
    return session->context != NULL;
}

void session_close(struct session *session) {
    if (session->context) context_free(session->context);
    if (session->weights) weights_free(session->weights);
    if (session->team) team_destroy(session->team);
    placement_free(&session->placement);
    if (session->topology) topology_close(session->topology);
    if (session->model) model_close(session->model);
    *session = (struct session){0};
}

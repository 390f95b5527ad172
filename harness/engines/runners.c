// The runners of a run: made from the options, fitted into memory together, and labelled.
#include <unistd.h>

#include "harness/engines/internal.h"

enum { MAX_RUNNERS = 32 };

static const struct engine_operations *const engines[] = {&native_engine, &external_engine};

// The first that accepts the program. The last takes any, as the path of a llama-bench.
static const struct engine_operations *engine_for(const char *program) {
    int index = 0;
    while (index + 1 < COUNT_OF(engines) && !engines[index]->accepts(program)) index++;
    return engines[index];
}

static const char *shape_hash(const struct gguf *gguf) {
    uint64_t hash = 0;
    for (const struct gguf_value *value = gguf->values; value < gguf->values + gguf->value_count; value++)
        for (uint64_t index = 0; value->kind != GGUF_STRING && index < value->count; index++) {
            double number = gguf_number(value, index);
            uint64_t bits;
            memcpy(&bits, &number, sizeof bits);
            hash = random_at(hash, bits);
        }
    for (int index = 0; index < gguf->tensor_count; index++) {
        hash = random_at(hash, gguf->tensors[index].type_id);
        for (int axis = 0; axis < GGUF_MAX_DIMENSIONS; axis++)
            hash = random_at(hash, gguf->tensors[index].dimensions[axis]);
    }
    return kept_text("%016llx", (unsigned long long)hash);
}

struct model *runner_open_model(const struct runner *runner, int layers, struct error *error) {
    bool may_stand_in = runner->engine->takes_any_gguf && access(runner->model_name, F_OK) == 0;
    return (may_stand_in ? model_open_or_stand_in : model_open)(runner->model_name, layers, error);
}

static bool add_runner(struct runners *runners, struct runner runner, struct error *error) {
    if (runners->count == MAX_RUNNERS)
        return FAIL(error, STATUS_BAD_INPUT, "more than %d combinations of model, engine, memory and fill",
                    MAX_RUNNERS);
    runner.contender = BLANK(contender);
    if (!runner.model_name) return LIST_ADD(*runners, runner);
    runner.model = runner_open_model(&runner, runner.workload->layers, error);
    if (!runner.model) return false;
    if (runner.workload->experts_only && !model_keep_routed_experts(runner.model, error)) {
        model_close(runner.model);
        return false;
    }
    runner.contender.model = model_facts_of(runner.model);
    runner.contender.model.shape_hash = shape_hash(runner.model->gguf);
    runner.contender.model.fits_in_memory = known(true);
    LIST_ADD(*runners, runner);
    return model_check_complete(runner.model, error);
}

static bool add_engine(struct runners *runners, const struct runner_options *options, struct runner runner,
                       struct error *error) {
    runner.engine = engine_for(runner.choice.program);
    if (!runner.engine->takes_flags && (runner.choice.program_flags || runner.choice.tool_flags))
        return FAIL(error, STATUS_BAD_INPUT,
                    "flags are passed to an external engine alone: put them after its --engine");
    if (runner.workload->lists.users.count && !runner.engine->takes_requests)
        return FAIL(error, STATUS_BAD_INPUT, "%s takes no --users; start a server, and give its --url",
                    runner.choice.program);
    if ((runner.workload->draft.tokens || runner.workload->experts_only) && !runner.engine->takes_parts)
        return FAIL(error, STATUS_BAD_INPUT, "%s takes no %s, which is for moebench's own engine",
                    runner.choice.program, runner.workload->experts_only ? "--experts-only" : "--draft");
    FOR_EACH (bytes, options->memory)
        if (*bytes == LEAST_MEMORY && (!runner.engine->takes_parts || runner.workload->draft.tokens))
            return FAIL(error, STATUS_BAD_INPUT,
                        "--memory least is for moebench's own engine, without a draft");
    bool takes_fill = runner.engine->takes_fill;
    FOR_EACH (bytes, options->memory)
        for (int fill = 0; fill < (takes_fill ? options->fills.count : 1); fill++) {
            runner.memory_bytes = *bytes;
            runner.really_prefills = takes_fill && options->fills.values[fill] == FILL_PREFILL;
            if (!add_runner(runners, runner, error)) return false;
        }
    return true;
}

bool runners_open(struct runners *runners, struct runner_options options, const struct workload *workload,
                  struct error *error) {
    *runners = (struct runners){0};
    if (options.server.url)
        return add_runner(runners,
                          (struct runner){&server_engine, workload, .server = options.server,
                                          .model_name = options.models.count ? *options.models.values : NULL},
                          error);
    if (!options.memory.count) LIST_ADD(options.memory, UINT64_MAX);
    if (!options.fills.count) LIST_ADD(options.fills, FILL_DIRECT);
    if (!options.engines.count) LIST_ADD(options.engines, {.program = OUR_ENGINE});
    FOR_EACH (model, options.models)
        FOR_EACH (choice, options.engines) {
            struct runner runner = {.workload = workload, .choice = *choice, .model_name = *model};
            if (!add_engine(runners, &options, runner, error)) return false;
        }
    return true;
}

static uint64_t allotment(struct memory_request request, uint64_t cap) {
    return request.is_rigid ? request.bytes : MIN(request.bytes, cap);
}

// What is in use if nobody who can shrink gets more than `cap`.
static uint64_t bytes_in_use(struct runners runners, const struct memory_request *requests, uint64_t cap) {
    uint64_t resident = 0, passing = 0;
    for (int index = 0; index < runners.count; index++) {
        if (runners.values[index].engine->is_resident)
            resident += allotment(requests[index], cap);
        else
            passing = MAX(passing, allotment(requests[index], cap));
    }
    return resident + passing;
}

// The largest equal share that fits the budget; whoever wants less leaves the rest to the others.
static uint64_t fair_share(struct runners runners, const struct memory_request *requests,
                           uint64_t budget_bytes) {
    uint64_t fits = 0, too_large = budget_bytes + 1;
    while (too_large - fits > 1) {
        uint64_t cap = fits + (too_large - fits) / 2;
        *(bytes_in_use(runners, requests, cap) <= budget_bytes ? &fits : &too_large) = cap;
    }
    return fits;
}

static const char *fit_label(const struct model_facts *model) {
    if (model->fold.experts > 1) return kept_text("folded %.3gx", model->fold.experts);
    return model->folded.is_true ? "folded" : model->fits_in_memory.is_true ? "" : "extrapolated";
}

struct label_parts {
    const char *texts[5];
};

static struct label_parts label_parts(const struct runner *runner) {
    const struct contender *contender = &runner->contender;
    return (struct label_parts){{contender->engine.name, contender->model.name, fit_label(&contender->model),
                                 runner->really_prefills ? "prefilled" : "", contender->engine.flags}};
}

// A label holds what tells the runner from the others, and a number where nothing does.
static const char *label_of(struct runners runners, int index) {
    struct label_parts own = label_parts(&runners.values[index]);
    struct text_list telling = {0};
    for (int part = 0; part < COUNT_OF(own.texts); part++) {
        bool differs = false;
        FOR_EACH (other, runners) differs |= !text_equals(label_parts(other).texts[part], own.texts[part]);
        if (differs && *own.texts[part]) LIST_ADD(telling, own.texts[part]);
    }
    const char *label =
        telling.count ? text_list_join(telling, " ") : runners.values[index].contender.engine.name;
    for (int other = 0; other < index; other++)
        if (text_equals(runners.values[other].contender.label, label))
            return kept_text("%s (%d)", label, index + 1);
    return label;
}

bool runners_fit(struct runners runners, const struct run_plan *plan, uint64_t budget_bytes,
                 struct error *error) {
    struct memory_request requests[MAX_RUNNERS] = {0};
    for (int index = 0; index < runners.count; index++) {
        struct runner *runner = &runners.values[index];
        struct memory_request *request = &requests[index];
        runner->plan = plan;
        runner->previous = index ? runner - 1 : NULL;
        if (!runner->engine->open(runner, request, error)) return false;
        request->bytes = MIN(request->bytes, runner->memory_bytes);
        request->is_rigid &= request->bytes < budget_bytes;
    }
    uint64_t share = fair_share(runners, requests, budget_bytes);
    for (int index = 0; index < runners.count; index++) {
        struct runner *runner = &runners.values[index];
        uint64_t bytes = MIN(MAX(share, allotment(requests[index], share)), runner->memory_bytes);
        if (runner->engine->fit(runner, bytes, error)) continue;
        if (runners.count > 1) error_prefix(error, "with the memory shared between the runs that alternate");
        return false;
    }
    for (int index = 0; index < runners.count; index++)
        runners.values[index].contender.label = label_of(runners, index);
    return true;
}

void runners_close(struct runners runners) {
    FOR_EACH (runner, runners) {
        if (runner->state) runner->engine->close(runner);
        if (runner->model) model_close(runner->model);
    }
}

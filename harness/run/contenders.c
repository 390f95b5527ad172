#include "harness/run/contenders.h"

#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "engine/model/model.h"
#include "results/fields.h"
#include "results/privacy.h"

enum { MAX_CONTENDERS = 32 };

static json_t *model_describe(const struct model *model) {
    struct model_stats stats = model_stats(model);
    return json_pack("{so ss si si sb sb sb sI sI}", "name", json_without_paths(model->name), "architecture",
                     model->hparams.architecture->name, "layers", model->full_layers, "layers_run",
                     model->hparams.layers, "synthetic", model->is_synthetic, "folded", false,
                     "fits_in_memory", true, "parameters", (json_int_t)stats.parameters, "weight_bytes",
                     (json_int_t)stats.weight_bytes);
}

static bool add_contender(struct lineup *lineup, struct contender contender, struct error *error) {
    if (lineup->count == MAX_CONTENDERS)
        return FAIL(error, STATUS_BAD_INPUT, "more than %d combinations of model, engine, memory and fill",
                    MAX_CONTENDERS);
    contender.model = model_open(contender.model_name, contender.workload->layers, error);
    if (!contender.model) return false;
    contender.description = json_pack("{ss so}", "label", "", "model", model_describe(contender.model));
    lineup->contenders[lineup->count++] = contender;
    return model_check_complete(contender.model, error);
}

static bool add_engine(struct lineup *lineup, const struct lineup_options *options,
                       struct contender contender, struct error *error) {
    bool is_ours = !strcmp(contender.program, "moebench");
    if (is_ours && (contender.program_flags || contender.tool_flags))
        return FAIL(error, STATUS_BAD_INPUT,
                    "flags are passed to an external engine alone: put them after its --engine");
    contender.engine = is_ours ? &native_engine : &external_engine;
    for (int size = 0; size < options->memory.count; size++)
        for (int fill = 0; fill < (is_ours ? options->fills.count : 1); fill++) {
            contender.memory_bytes = options->memory.values[size];
            contender.really_prefills = is_ours && options->fills.values[fill] == FILL_PREFILL;
            if (!add_contender(lineup, contender, error)) return false;
        }
    return true;
}

bool lineup_open(struct lineup *lineup, struct lineup_options options, const struct workload *workload,
                 struct error *error) {
    *lineup = (struct lineup){.contenders = allocate(MAX_CONTENDERS, sizeof *lineup->contenders)};
    uint64_t no_limit = UINT64_MAX;
    if (!options.memory.count) options.memory = (struct bytes_list){1, &no_limit};
    if (!options.fills.count) int_list_add(&options.fills, FILL_DIRECT);
    if (!options.engine_count) options.engines[options.engine_count++].program = "moebench";
    for (int model = 0; model < options.models.count; model++)
        for (const struct engine_choice *engine = options.engines;
             engine < options.engines + options.engine_count; engine++) {
            struct contender contender = {.workload = workload,
                                          .model_name = options.models.values[model],
                                          .program = engine->program,
                                          .program_flags = engine->program_flags,
                                          .tool_flags = engine->tool_flags};
            if (!add_engine(lineup, &options, contender, error)) return false;
        }
    return true;
}

struct demand {
    uint64_t wanted_bytes;
    bool is_rigid; // cannot make do with less, so it is served first
};

static uint64_t allotment(struct demand demand, uint64_t cap) {
    return demand.is_rigid ? demand.wanted_bytes : MIN(demand.wanted_bytes, cap);
}

// What is in use if nobody who can shrink gets more than `cap`. External engines run one at a time.
static uint64_t bytes_in_use(const struct lineup *lineup, const struct demand *demands, uint64_t cap) {
    uint64_t resident = 0, passing = 0;
    for (int index = 0; index < lineup->count; index++) {
        if (lineup->contenders[index].engine->is_resident)
            resident += allotment(demands[index], cap);
        else
            passing = MAX(passing, allotment(demands[index], cap));
    }
    return resident + passing;
}

// The largest equal share that fits the budget; whoever wants less leaves the rest to the others.
static uint64_t fair_share(const struct lineup *lineup, const struct demand *demands, uint64_t budget_bytes) {
    uint64_t fits = 0, too_large = budget_bytes + 1;
    while (too_large - fits > 1) {
        uint64_t cap = fits + (too_large - fits) / 2;
        if (bytes_in_use(lineup, demands, cap) <= budget_bytes)
            fits = cap;
        else
            too_large = cap;
    }
    return fits;
}

enum { LABEL_PARTS = 5 };

static json_t *label_part(const struct contender *contender, int part) {
    const json_t *description = contender->description;
    double fold = field_number(description, "model.fold.experts");
    switch (part) {
    case 0: return json_text("%s", field_text(description, "engine.name"));
    case 1: return json_text("%s", field_text(description, "model.name"));
    case 2:
        if (fold > 1) return json_text("folded %.3gx", fold);
        if (field_is_true(description, "model.folded")) return json_string("folded");
        return json_string(field_is_true(description, "model.fits_in_memory") ? "" : "extrapolated");
    case 3: return json_string(contender->really_prefills ? "prefilled" : "");
    default: return json_without_paths(contender->program_flags ? contender->program_flags : "");
    }
}

static bool part_differs(const struct lineup *lineup, int part) {
    json_t *first = label_part(lineup->contenders, part);
    bool differs = false;
    for (int index = 1; index < lineup->count; index++) {
        json_t *other = label_part(&lineup->contenders[index], part);
        differs = differs || !json_equal(first, other);
        json_decref(other);
    }
    json_decref(first);
    return differs;
}

// A label holds what tells the contender from the others, and a number where nothing does.
static void set_label(struct lineup *lineup, int index) {
    struct contender *contender = &lineup->contenders[index];
    char label[256] = "";
    for (int part = 0; part < LABEL_PARTS; part++) {
        json_t *text = label_part(contender, part);
        size_t used = strlen(label);
        if (json_string_length(text) && part_differs(lineup, part))
            snprintf(label + used, sizeof label - used, "%s%s", used ? " " : "", json_string_value(text));
        json_decref(text);
    }
    const char *name = *label ? label : field_text(contender->description, "engine.name");
    bool is_taken = false;
    for (int other = 0; other < index; other++)
        is_taken |= field_equals(lineup->contenders[other].description, "label", name);
    json_object_set_new(contender->description, "label",
                        is_taken ? json_text("%s (%d)", name, index + 1) : json_text("%s", name));
}

bool lineup_fit(struct lineup *lineup, const struct venue *venue, uint64_t budget_bytes,
                struct error *error) {
    struct demand demands[MAX_CONTENDERS] = {0};
    for (int index = 0; index < lineup->count; index++) {
        struct contender *contender = &lineup->contenders[index];
        uint64_t wanted = 0;
        if (!contender->engine->open(contender, venue, &wanted, error)) return false;
        wanted = MIN(wanted, contender->memory_bytes);
        bool runs_file_as_is = !contender->engine->is_resident && !contender->model->is_synthetic;
        demands[index] = (struct demand){wanted, runs_file_as_is && wanted < budget_bytes};
    }
    uint64_t share = fair_share(lineup, demands, budget_bytes);
    for (int index = 0; index < lineup->count; index++) {
        struct contender *contender = &lineup->contenders[index];
        uint64_t bytes = MIN(MAX(share, allotment(demands[index], share)), contender->memory_bytes);
        if (contender->engine->fit(contender, bytes, error)) continue;
        if (lineup->count > 1) error_prefix(error, "with the memory shared between the runs that alternate");
        return false;
    }
    for (int index = 0; index < lineup->count; index++) set_label(lineup, index);
    return true;
}

void lineup_close(struct lineup *lineup) {
    for (int index = 0; index < lineup->count; index++) {
        struct contender *contender = &lineup->contenders[index];
        if (contender->state) contender->engine->close(contender);
        model_close(contender->model);
        json_decref(contender->description);
    }
    free(lineup->contenders);
    *lineup = (struct lineup){0};
}

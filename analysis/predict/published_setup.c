// Reads a published run's free text as things to predict for.
#include <ctype.h>

#include "analysis/predict/predict.h"

enum { MOST_UNITS = 4096, MOST_TOKENS = 1 << 26 }; // units are sockets, cores, channels, threads or sequences

static int stated(double count, int most) { return count > 0 ? (int)fmin(count, most) : 0; }

bool published_hardware(const struct published_run *run, struct cpu_catalogue cpus, struct hardware *hardware,
                        struct error *error) {
    const struct cpu_spec *cpu = cpu_find(cpus, run->cpu, error);
    if (!cpu) return false;
    int sockets = MAX(1, stated(run->sockets, MOST_UNITS));
    // A channel with two modules is no faster, and one without is not there.
    double channels = run->channels_total > 0 ? fmin(run->channels_total, run->dimms) / sockets
                      : run->dimms > 0 ? fmin(run->dimms / sockets, cpu->channels ? cpu->channels : NAN)
                                       : 0;
    struct machine_config config = {sockets, stated(channels, MOST_UNITS),
                                    .mts = stated(run->mts, INT32_MAX)};
    if (run->cores_per_socket < cpu->cores)
        config.cores = sockets * stated(run->cores_per_socket, MOST_UNITS);
    if (!(config.channels && config.mts) && run->measured_gbs > 0) config.read_gbs = run->measured_gbs;
    return hardware_from_cpu(cpu, config, hardware, error);
}

// Whether the words after a model's name leave its shape as it is: "-Instruct-2507" do, "-Distill-7B" do not.
static bool keeps_shape(const char *rest) {
    static const char *const harmless[] = {"instruct", "chat",     "thinking", "base", "it",   "hf",
                                           "gguf",     "terminus", "v0.1",     "v0.2", "v0.3", "671b",
                                           "685b",     "1t",       "a35b",     "a3b",  "4k"};
    static const char separators[] = " -_:()";
    for (size_t length; *(rest += strspn(rest, separators)); rest += length) {
        length = strcspn(rest, separators);
        bool is_date = length == 4 && strspn(rest, "0123456789") == length;
        if (!is_date && name_index(kept_text("%.*s", (int)length, rest), harmless, COUNT_OF(harmless)) < 0)
            return false;
    }
    return true;
}

static const char *model_named(const char *text) {
    const char *found = NULL;
    for (int index = 0; catalogue_model_at(index); index++) {
        const char *name = catalogue_model_at(index), *rest = name_find(text, name);
        if (rest && keeps_shape(rest) && (!found || strlen(name) > strlen(found))) found = name;
    }
    return found;
}

static bool is_quantisation(const char *name) {
    for (int index = 0; recipe_at(index); index++)
        if (strcasecmp(recipe_at(index)->name, name) == 0) return true;
    return recipe_proxy(name).recipe != NULL;
}

// The first word that is a quantisation, as in "GGUF Q8" or "INT8 w8a8".
static const char *quantisation_named(const char *text) {
    for (size_t length; *(text += strspn(text, " ,()")); text += length) {
        length = strcspn(text, " ,()");
        char *word = kept_text("%.*s", (int)length, text);
        for (char *letter = word; *letter; letter++) *letter = (char)tolower((unsigned char)*letter);
        if (is_quantisation(word)) return word;
    }
    return NULL;
}

bool published_model(const struct published_run *run, struct sized_model *sized, struct error *error) {
    *sized = (struct sized_model){0};
    const char *model = model_named(run->model), *quantisation = quantisation_named(run->quant);
    if (!model)
        return FAIL(error, STATUS_BAD_INPUT, "unknown model '%.60s' (see `moebench inspect --list`)",
                    run->model);
    if (!*run->quant) return FAIL(error, STATUS_BAD_INPUT, "the quantisation is not stated");
    if (!quantisation) return FAIL(error, STATUS_BAD_INPUT, "unknown quantisation '%.60s'", run->quant);
    return sized_model_open(sized, kept_text("%s:%s", model, quantisation), 0, run->file_bytes, error);
}

bool published_query(const struct published_run *run, enum phase phase, struct query *query,
                     struct error *error) {
    bool prefills = phase == PHASE_PREFILL;
    struct point point = {
        .phase = phase,
        .tokens = prefills ? stated(run->prompt_tokens, MOST_TOKENS) : 0,
        .threads =
            stated(prefills && run->prefill_threads > 0 ? run->prefill_threads : run->threads, MOST_UNITS),
        .depth = stated(run->depth, MOST_TOKENS),
        .parallel = stated(run->sequences, MOST_UNITS),
        .kv = run->kv && strncasecmp(run->kv, "q8", 2) == 0 ? KV_Q8_0 : KV_F16,
    };
    *query = (struct query){point, .ignores_numa = run->numa && strcasecmp(run->numa, "off") == 0};
    return engine_kind_of(run->engine, &query->engine) ||
           FAIL(error, STATUS_BAD_INPUT, "the engine '%.60s' is not modelled", run->engine);
}

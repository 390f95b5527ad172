#include "harness/published_setup.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/memory.h"
#include "common/names.h"
#include "engine/model/model.h"
#include "harness/shared_options.h"
#include "probes/cpu_catalogue.h"

static int stated(double count, int most) { return count > 0 ? (int)fmin(count, most) : 0; }

bool published_hardware(const struct published_run *run, const json_t *cpus, struct hardware *hardware,
                        struct error *error) {
    const json_t *cpu = cpu_catalogue_find(cpus, run->cpu, error);
    if (!cpu) return false;
    int sockets = MAX(1, stated(run->sockets, MAX_THREADS));
    // A channel with two modules is no faster, and one without is not there.
    double channels = run->channels_total > 0 ? fmin(run->channels_total, run->dimms) / sockets
                      : run->dimms > 0        ? fmin(run->dimms / sockets, field_number(cpu, "channels"))
                                              : 0;
    struct fit_out fit_out = {
        .sockets = sockets, .channels = stated(channels, MAX_THREADS), .mts = stated(run->mts, INT32_MAX)};
    if (run->cores_per_socket < field_number(cpu, "cores"))
        fit_out.cores = sockets * stated(run->cores_per_socket, MAX_THREADS);
    if (!(fit_out.channels && fit_out.mts) && run->measured_gbs > 0) fit_out.read_gbs = run->measured_gbs;
    return hardware_from_cpu(cpu, fit_out, hardware, error);
}

// Whether the words after a model's name leave its shape as it is: "-Instruct-2507" do, "-Distill-7B" do not.
static bool keeps_shape(const char *rest) {
    static const char *const harmless[] = {"instruct", "chat",     "thinking", "base", "it",   "hf",
                                           "gguf",     "terminus", "v0.1",     "v0.2", "v0.3", "671b",
                                           "685b",     "1t",       "a35b",     "a3b",  "4k"};
    static const char separators[] = " -_:()";
    for (size_t length; *(rest += strspn(rest, separators)); rest += length) {
        length = strcspn(rest, separators);
        bool is_harmless = length == 4 && strspn(rest, "0123456789") == length; // a date
        for (int index = 0; index < COUNT_OF(harmless); index++)
            is_harmless |=
                strlen(harmless[index]) == length && strncasecmp(rest, harmless[index], length) == 0;
        if (!is_harmless) return false;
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

// The first word that is a quantisation, as in "GGUF Q8" or "INT8 w8a8". The caller frees it.
static char *quantisation_named(const char *text) {
    for (size_t length; *(text += strspn(text, " ,()")); text += length) {
        length = strcspn(text, " ,()");
        char *word = format_text("%.*s", (int)length, text);
        for (char *letter = word; *letter; letter++) *letter = (char)tolower((unsigned char)*letter);
        if (is_quantisation(word)) return word;
        free(word);
    }
    return NULL;
}

bool published_subject(const struct published_run *run, struct subject *subject, struct error *error) {
    *subject = (struct subject){0};
    const char *model = model_named(run->model);
    if (!model)
        return FAIL(error, STATUS_BAD_INPUT, "unknown model '%.60s'; `moebench inspect --list` names them",
                    run->model);
    if (!*run->quant) return FAIL(error, STATUS_BAD_INPUT, "the quantisation is not stated");
    char *quantisation = quantisation_named(run->quant);
    if (!quantisation) return FAIL(error, STATUS_BAD_INPUT, "unknown quantisation '%.60s'", run->quant);
    char *name = format_text("%s:%s", model, quantisation);
    bool opened = subject_open(subject, name, 0, run->file_bytes, error);
    free(name);
    free(quantisation);
    return opened;
}

bool published_query(const struct published_run *run, enum phase phase, struct query *query,
                     struct error *error) {
    *query = (struct query){
        .phase = phase,
        .threads =
            stated(phase == PHASE_PREFILL && run->prefill_threads > 0 ? run->prefill_threads : run->threads,
                   MAX_THREADS),
        .ignores_numa = run->numa && strcasecmp(run->numa, "off") == 0,
        .depth = stated(run->depth, MAX_TOKENS),
        .tokens = phase == PHASE_PREFILL ? stated(run->prompt_tokens, MAX_TOKENS) : 0,
        .sequences = stated(run->sequences, MAX_SEQUENCES),
        .kv = run->kv && strncasecmp(run->kv, "q8", 2) == 0 ? KV_Q8_0 : KV_F16};
    return engine_kind_of(run->engine, &query->engine) ||
           FAIL(error, STATUS_BAD_INPUT, "the engine '%.60s' is not modelled", run->engine);
}

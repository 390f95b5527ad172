#include "harness/claims/setup.h"

#include <math.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "harness/published_setup.h"
#include "harness/shared_options.h"
#include "probes/cpu_catalogue.h"

void catalogues_close(struct catalogues *catalogues) {
    json_decref(catalogues->cpus_by_text);
    for (int index = 0; index < KEPT_SUBJECTS; index++) {
        subject_close(&catalogues->kept[index].subject);
        free(catalogues->kept[index].key);
    }
}

// The number that the first group of `pattern` finds in `text`, or NAN.
static double number_in(const char *text, const char *pattern) {
    regex_t expression;
    regmatch_t groups[2];
    if (regcomp(&expression, pattern, REG_EXTENDED | REG_ICASE) != 0) abort();
    bool is_found = regexec(&expression, text, COUNT_OF(groups), groups, 0) == 0;
    regfree(&expression);
    return is_found ? strtod(text + groups[1].rm_so, NULL) : NAN;
}

static double least_sockets(const struct published_run *run, const json_t *cpu) {
    enum { MODULES_PER_CHANNEL = 2 };
    double channels = field_number(cpu, "channels");
    double needed = fmax(fmax(run->threads / field_number(cpu, "threads"), run->channels_total / channels),
                         run->dimms / (MODULES_PER_CHANNEL * channels));
    needed = fmin(ceil(fmax(needed, 1)), field_number(cpu, "most_sockets"));
    if (!strncasecmp(run->cpu, "dual ", strlen("dual "))) return 2;
    return fmax(needed, number_in(run->cpu, "^([1-8]) ?(x|\u00d7) "));
}

bool claim_hardware(const struct claim *claim, struct catalogues *catalogues, bool at_best,
                    struct hardware *hardware, struct error *error) {
    struct published_run run = claim->run;
    if (!*run.cpu) return FAIL(error, STATUS_BAD_INPUT, "the CPU is not stated");
    if (!catalogues->cpus_by_text) catalogues->cpus_by_text = json_object();
    json_t *cpu = json_object_get(catalogues->cpus_by_text, run.cpu);
    if (!cpu) cpu = cpu_catalogue_find(catalogues->cpus, run.cpu, error);
    if (!cpu) return false;
    json_object_set(catalogues->cpus_by_text, run.cpu, cpu);
    if (!(run.sockets > 0)) run.sockets = least_sockets(&run, cpu);
    if (!(run.channels_total > 0)) run.channels_total = run.sockets * field_number(claim->row, "channels");
    if (at_best && !(run.mts > 0)) run.mts = field_number(cpu, "max_mts");
    run.cpu = field_text(cpu, "name");
    return published_hardware(&run, catalogues->cpus, hardware, error);
}

// A model may also be named as for `run`: "kimi-k2.5:q4_k_s", "config.json:q8_0" or a GGUF file.
static bool open_subject(struct published_run run, struct subject *subject, struct error *error) {
    if (!*run.model) return FAIL(error, STATUS_BAD_INPUT, "the model is not stated");
    const char *colon = strrchr(run.model, ':');
    if (strcasestr(run.model, ".gguf") || (colon && strcasestr(run.model, ".json")))
        return subject_open(subject, run.model, 0, run.file_bytes, error);
    if (!colon || *run.quant) return published_subject(&run, subject, error);
    char *model = format_text("%.*s", (int)(colon - run.model), run.model);
    run.quant = colon + 1;
    run.model = model;
    bool opened = published_subject(&run, subject, error);
    free(model);
    return opened;
}

static bool use_experts(struct subject *subject, double experts, struct error *error) {
    struct hparams *hparams = &subject->model->hparams;
    if (isnan(experts)) return true;
    if (experts < 1 || experts > hparams->experts)
        return FAIL(error, STATUS_BAD_INPUT, "%g experts for a token, but %s has %d", experts, subject->name,
                    hparams->experts);
    hparams->experts_used = (int)experts;
    return true;
}

const struct subject *claim_subject(const struct claim *claim, struct catalogues *catalogues,
                                    const char *quant, struct error *error) {
    struct published_run run = claim->run;
    if (quant) run.quant = quant;
    double experts = field_number(claim->row, "experts_used");
    char *key = format_text("%s\n%s\n%.0f\n%.0f", run.model, run.quant, run.file_bytes, experts);
    struct kept_subject *kept = catalogues->kept, *oldest = kept, *end = kept + KEPT_SUBJECTS;
    for (; kept < end && !(kept->key && !strcmp(kept->key, key)); kept++)
        if (kept->last_use < oldest->last_use) oldest = kept;
    if (kept == end) {
        struct subject subject = {0};
        if (!open_subject(run, &subject, error) || !use_experts(&subject, experts, error)) {
            subject_close(&subject);
            free(key);
            return NULL;
        }
        kept = oldest;
        subject_close(&kept->subject);
        kept->subject = subject;
    }
    free(kept->key);
    kept->key = key;
    kept->last_use = ++catalogues->uses;
    return &kept->subject;
}

bool claim_query(const struct claim *claim, enum phase phase, const struct hardware *hardware,
                 struct query *query) {
    struct published_run run = claim->run;
    if (phase == PHASE_PREFILL) {
        if (isnan(run.prefill_threads) && strcasestr(run.notes, "for prefill")) // "2 threads, 16 for prefill"
            run.prefill_threads = number_in(run.notes, "([0-9]+) (threads )?for prefill");
        if (run.prompt_tokens == run.depth) run.depth = 0; // the prompt is what filled the context
        run.sequences = 1;
    }
    bool is_modelled = published_query(&run, phase, query, &(struct error){0});
    if (!is_modelled) query->engine = ENGINE_LLAMA_CPP;
    if (claim_kv_scale(claim) < 1) query->kv = KV_Q8_0;
    *query = query_with_defaults(*query, hardware);
    return is_modelled;
}

double claim_kv_scale(const struct claim *claim) {
    static const double Q8_0_BITS = 8.5;
    const char *digits = strpbrk(claim->run.kv, "123456789");
    double bits = digits ? strtod(digits, NULL) : INFINITY;
    bool is_blocked = strchr("qQ", *claim->run.kv) || !strncasecmp(claim->run.kv, "iq", 2);
    return fmin(1, (bits + (is_blocked ? 0.5 : 0)) / Q8_0_BITS);
}

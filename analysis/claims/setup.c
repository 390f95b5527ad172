// Finds each claim's machine, model and query, and has it judged.
#include "analysis/claims/internal.h"
#include "analysis/names/names.h"

enum { MOST_OPEN_MODELS = 256 };

struct opened_model {
    const char *model, *quant;
    double file_bytes, experts_used; // -1 where they are not stated
    enum claimed_attention attention;
    struct sized_model sized;
};

// The names stay, for the findings.
void claim_lookup_close(struct claim_lookup *lookup) {
    FOR_EACH (opened, lookup->models) {
        model_close((*opened)->sized.model);
        (*opened)->sized.model = NULL;
    }
    lookup->models.count = 0;
}

static double or_unknown(int count) { return count ? (double)count : NAN; }

static double least_sockets(const struct published_run *run, const struct cpu_spec *cpu) {
    enum { MODULES_PER_CHANNEL = 2 };
    double channels = fmax(run->channels_total, run->dimms / MODULES_PER_CHANNEL);
    double needed = fmax(run->threads / or_unknown(cpu->threads), channels / or_unknown(cpu->channels));
    return fmin(ceil(fmax(needed, 1)), or_unknown(cpu->most_sockets));
}

bool claim_hardware(const struct claim *claim, const struct claim_lookup *lookup, bool at_best,
                    struct hardware *hardware, struct error *error) {
    struct published_run run = claim->run;
    if (!*run.cpu) return FAIL(error, STATUS_BAD_INPUT, "the CPU is not stated");
    struct cpu_name name = cpu_name_read(lookup->cpus, run.cpu);
    struct machine_config config = {.sockets = run.sockets > 0 ? (int)run.sockets : 0};
    // claim_settle has taken a GPU into account, and the remarks in the built-in rows change no machine.
    bool is_read = name.cpu && (name.names_gpu || claim->origin != ORIGIN_USER);
    const struct cpu_spec *cpu = is_read ? name.cpu : cpu_read(lookup->cpus, run.cpu, &config, error);
    if (!cpu) return false;
    if (!(run.sockets > 0)) run.sockets = name.sockets ? name.sockets : least_sockets(&run, cpu);
    if (fmax(run.threads, run.prefill_threads) > run.sockets * or_unknown(cpu->threads))
        return FAIL(error, STATUS_BAD_INPUT, "%g threads, but %g x %s can run %g",
                    fmax(run.threads, run.prefill_threads), run.sockets, cpu->name,
                    run.sockets * cpu->threads);
    if (run.channels_total > 0 && islessgreater(run.channels_total, run.sockets * claim->channels))
        return FAIL(error, STATUS_BAD_INPUT, "channels_total is %g, but %g x %g channels are stated too",
                    run.channels_total, run.sockets, claim->channels);
    if (!(run.channels_total > 0)) run.channels_total = run.sockets * claim->channels;
    if (at_best && !(run.mts > 0)) run.mts = cpu->max_mts;
    return published_hardware(&run, lookup->cpus, hardware, error);
}

const char *claim_quant(const struct claim *claim) {
    return *claim->run.quant ? claim->run.quant : model_name_read(claim->run.model).quant;
}

// A model may also be a GGUF file or a description.
static bool open_model(struct published_run run, struct sized_model *sized, struct error *error) {
    if (!*run.model) return FAIL(error, STATUS_BAD_INPUT, "the model is not stated");
    const char *config = text_match(run.model, "^(.*\\.json)(:|$)");
    if (config && *run.quant) run.model = kept_text("%s:%s", config, run.quant);
    if (config && text_equals(config, run.model))
        return FAIL(error, STATUS_BAD_INPUT, "the quantisation is not stated");
    if (config || names_a_file(run.model) ||
        (text_match(run.model, "\\.gguf$") && !model_name_read(run.model).model))
        return sized_model_open(sized, run.model, 0, run.file_bytes, error);
    return published_model(&run, sized, error);
}

static bool use_experts(struct sized_model *sized, double experts, struct error *error) {
    struct hparams *hparams = &sized->model->hparams;
    if (isnan(experts)) return true;
    if (sized->model->rough.reason)
        return FAIL(error, STATUS_BAD_INPUT, "the experts of %s are not known", sized->name);
    if (experts < 1 || experts > hparams->experts)
        return FAIL(error, STATUS_BAD_INPUT, "%g experts for a token, but %s has %d", experts, sized->name,
                    hparams->experts);
    hparams->experts_used = (int)experts;
    return true;
}

const struct sized_model *claim_model(const struct claim *claim, struct claim_lookup *lookup,
                                      const char *quant, struct error *error) {
    struct published_run run = claim->run;
    if (quant) run.quant = quant;
    struct opened_model wanted = {run.model, run.quant, fmax(run.file_bytes, -1),
                                  .experts_used = fmax(claim->experts_used, -1),
                                  .attention = claim->attention};
    FOR_EACH (entry, lookup->models) {
        const struct opened_model *opened = *entry;
        if (text_equals(opened->model, wanted.model) && text_equals(opened->quant, wanted.quant) &&
            opened->file_bytes == wanted.file_bytes && opened->experts_used == wanted.experts_used &&
            opened->attention == wanted.attention)
            return &opened->sized;
    }
    if (!open_model(run, &wanted.sized, error) || !use_experts(&wanted.sized, claim->experts_used, error)) {
        sized_model_close(&wanted.sized);
        return NULL;
    }
    struct hparams *hparams = &wanted.sized.model->hparams;
    for (int layer = 0; claim->attention == ATTENTION_DENSE && layer < hparams->layers; layer++)
        hparams->specs[layer].selection.top_k = 0;
    struct opened_model *opened = KEEP(wanted);
    LIST_ADD(lookup->models, opened);
    return &opened->sized;
}

// Notes may say "2 threads, 16 for prefill". NAN where they do not.
static double noted_prefill_threads(const char *notes) {
    const char *count = text_match(notes, "([0-9]+) (threads )?for prefill");
    return count ? number_take(&count, UNIT_NONE) : NAN;
}

double claim_kv_scale(const struct claim *claim) {
    static const double Q8_0_BITS = 8.5;
    const char *kv = claim->run.kv, *digits = strpbrk(kv, "123456789");
    bool is_blocked = !strncasecmp(kv, "q", 1) || !strncasecmp(kv, "iq", 2);
    return digits ? fmin(1, (number_take(&digits, UNIT_NONE) + (is_blocked ? 0.5 : 0)) / Q8_0_BITS) : 1;
}

static struct query stated_query(const struct claim *claim, enum phase phase) {
    struct published_run run = claim->run;
    if (phase == PHASE_PREFILL) {
        if (isnan(run.prefill_threads)) run.prefill_threads = noted_prefill_threads(run.notes);
        if (run.prompt_tokens == run.depth) run.depth = 0; // the prompt is what filled the context
        run.sequences = 1;
    }
    struct query query;
    published_query(&run, phase, &query, &(struct error){0});
    return query;
}

bool claim_states_threads(const struct claim *claim, enum phase phase) {
    return stated_query(claim, phase).point.threads;
}

bool claim_query(const struct claim *claim, enum phase phase, const struct hardware *hardware,
                 struct query *query) {
    *query = stated_query(claim, phase);
    bool is_modelled = engine_built_on(claim->run.engine, &query->engine, &(struct error){0});
    if (!is_modelled) query->engine = ENGINE_LLAMA_CPP;
    if (claim_kv_scale(claim) < 1) query->point.kv = KV_Q8_0;
    *query = query_with_defaults(*query, hardware);
    return is_modelled;
}

struct interval interval_of(double median, double low, double high, enum source source) {
    return (struct interval){median, low, isfinite(high) ? high : NAN, source, "", "", ""};
}

void claims_judge(struct claims claims, struct claim_lookup *lookup, struct record *record) {
    FOR_EACH (claim, claims) {
        if (lookup->models.count > MOST_OPEN_MODELS) claim_lookup_close(lookup);
        const struct published_run *run = &claim->run;
        struct judged_claim judged = {claim->id,  claim->text,   run->grade,   run->url,
                                      run->notes, claim->origin, .reason = "", .stated = claim};
        if (claim->quantity) LIST_ADD(judged.topics, statement_judge(claim, lookup));
        for (int phase = 0; !claim->quantity && phase < PHASE_COUNT; phase++)
            if (run->tok_s[phase] > 0) LIST_ADD(judged.topics, speed_judge(claim, lookup, phase));
        judged.verdict = worst_topic(&judged)->verdict;
        LIST_ADD(*record->claims, judged);
    }
}

bool claims_judge_built_in(struct record *record, struct error *error) {
    struct claims claims = {0};
    struct claim_lookup lookup = {0};
    if (!cpu_catalogue_load(NULL, &lookup.cpus, error) || !claims_add(&claims, NULL, error)) return false;
    claims_name(claims);
    claims_judge(claims, &lookup, record);
    claim_lookup_close(&lookup);
    record->command = "moebench claims";
    return true;
}

#include "harness/advice/candidate.h"

#include <stdlib.h>
#include <string.h>

#include "common/process.h"
#include "engine/model/model.h"
#include "harness/advice/offers.h"
#include "harness/advice/parts.h"
#include "harness/advice/thread_choice.h"
#include "probes/cpu_catalogue.h"
#include "results/evidence.h"

enum { MOST_CHOSEN_SEQUENCES = 32 };

// Beside the weights and the cache: an engine's buffers, and the operating system.
static const double BUFFER_SHARE = 0.05, SYSTEM_GIB = 4;

// More sequences slow each one down, so they must be worth it.
static const double LEAST_BATCHING_GAIN = 1.1;

static const char *const speed_keys[PHASE_COUNT] = {"prefill_tok_s", "decode_tok_s"};
static const char *const watts_keys[PHASE_COUNT] = {"prefill_watts", "watts"};

struct setting {
    const struct trial *trial;
    const json_t *offer;
    const struct hardware *hardware; // or NULL
    int sequences;
};

char *predict_command_for(const struct subject *subject, const struct hardware *hardware, const char *engine,
                          enum kv_type kv) {
    char *command = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&command, &size);
    if (!stream) abort();
    fputs("moebench predict -m ", stream);
    shell_word_write(subject->name, stream);
    fputs(hardware->cpu ? " --cpu " : " --machine ", stream);
    shell_word_write(hardware->cpu ? field_text(hardware->cpu, "name") : "PROBE.json", stream);
    const struct {
        const char *option;
        int value;
        double usual;
    } options[] = {{"--sockets", hardware->sockets, 1},
                   {"--channels", hardware->channels, field_number(hardware->cpu, "channels")},
                   {"--mts", hardware->mts, field_number(hardware->cpu, "mts")}};
    for (int index = 0; hardware->cpu && index < COUNT_OF(options); index++)
        if (options[index].value && options[index].value != options[index].usual)
            fprintf(stream, " %s %d", options[index].option, options[index].value);
    fprintf(stream, " --engine %s", engine);
    if (kv != KV_F16) fprintf(stream, " --kv %s", kv_type_names[kv]);
    fclose(stream);
    return command;
}

// Prompts are read one at a time, since one fills a batch.
static struct speed speed_of(struct setting setting, const char *engine, enum phase phase) {
    const struct trial *trial = setting.trial;
    const struct advice_request *request = trial->request;
    struct span span = job_span(request->job, phase);
    struct query query = {.phase = phase,
                          .depth = span.depth,
                          .tokens = span.tokens,
                          .sequences = phase == PHASE_DECODE ? setting.sequences : 1,
                          .kv = (int)request->kv};
    double given = request->tok_s[phase];
    if (!isnan(given))
        return (struct speed){{given, given, given}, "published", .command = "", .package_watts = NAN};
    struct speed speed = evidence_find(field_at(setting.offer, "runs"),
                                       (struct question){trial->model, engine, kv_type_names[request->kv],
                                                         phase, span, query.sequences, trial->is_strict});
    if (speed.command || !trial->subject || !setting.hardware || !engine_kind_of(engine, &query.engine))
        return speed;
    struct prediction prediction = predict_at_best_threads(trial->subject, setting.hardware, &query);
    return (struct speed){{prediction.tok_s, prediction.low, prediction.high},
                          "modelled",
                          prediction.extrapolation,
                          .threads = query.threads,
                          .package_watts = NAN};
}

static json_t *speed_describe(struct setting setting, struct speed speed, const char *engine,
                              enum phase phase) {
    const struct trial *trial = setting.trial;
    json_t *described = estimate_describe(speed.tok_s, speed.source);
    if (speed.caution)
        json_object_set_new(described, speed.command ? "caution" : "extrapolation",
                            json_text("%s", speed.caution));
    if (speed.threads) json_object_set_new(described, "threads", json_integer(speed.threads));
    if (speed.is_folded) json_object_set_new(described, "folded", json_true());
    if (speed.command) json_object_set_new(described, "command", json_text("%s", speed.command));
    if (speed.command || isnan(speed.tok_s.median)) return described;
    struct span span = job_span(trial->request->job, phase);
    char *start = predict_command_for(trial->subject, setting.hardware, engine, trial->request->kv);
    json_object_set_new(
        described, "command",
        phase == PHASE_PREFILL
            ? json_text("%s -t %d -d %d -p %d -n 0", start, speed.threads, span.depth, span.tokens)
            : json_text("%s -t %d -d %d -p 0 -n %d --parallel %d", start, speed.threads, span.depth,
                        span.tokens, setting.sequences));
    free(start);
    return described;
}

static double needed_bytes(struct setting setting) {
    const struct subject *subject = setting.trial->subject;
    if (!subject) return NAN;
    const struct advice_request *request = setting.trial->request;
    int64_t context = (int64_t)request->job.input + request->job.output;
    double cache = (double)model_kv_bytes(subject->model, request->kv, context);
    if (!strcmp(setting.trial->engine, engine_kind_names[ENGINE_LLAMA_CPP]))
        cache += (double)model_separate_value_bytes(subject->model, request->kv, context);
    return (subject->weight_bytes + setting.sequences * cache) * (1 + BUFFER_SHARE) + SYSTEM_GIB * GIB;
}

// A guest has only a share of its CPU, and so of that CPU's rated power.
static struct parts parts_of(struct setting setting) {
    const json_t *machine = field_at(setting.offer, "machine");
    struct parts parts = {setting.offer, NULL, 1, 0, &setting.trial->request->terms};
    if (setting.hardware && setting.hardware->cpu) {
        parts.cpu = setting.hardware->cpu;
        parts.sockets = setting.hardware->sockets;
        parts.channels = field_at(setting.offer, "family") ? setting.hardware->channels : 0;
    } else if (machine) {
        parts.cpu =
            field_is_true(machine, "virtual") ? NULL : cpu_catalogue_recognise(setting.trial->cpus, machine);
        parts.sockets = MAX(1, (int)json_integer_value(field_at(machine, "sockets")));
    }
    return parts;
}

static json_t *identity_describe(struct setting setting, struct parts parts) {
    const struct hardware *hardware = setting.hardware;
    const json_t *offer = setting.offer;
    json_t *name = json_incref(field_at(offer, "name"));
    if (!name && hardware) {
        bool is_usual = !(field_number(offer, "channels") > 0 || field_number(offer, "mts") > 0);
        name = json_text("%.*s", (int)(is_usual ? strcspn(hardware->name, ",") : strlen(hardware->name)),
                         hardware->name);
    }
    bool is_rented = field_at(offer, "hourly") != NULL;
    return json_pack(
        "{so ss sO* so* si ss ss si so*}", "name", name, "basis", is_rented ? "rent" : "buy", "family",
        field_at(offer, "family"), "machine", hardware ? hardware_describe(hardware) : NULL, "sockets",
        parts.sockets, "model", setting.trial->model, "engine", setting.trial->engine, "parallel",
        setting.sequences, "hourly",
        is_rented ? figure_describe(
                        field_number(offer, "hourly"), "published",
                        field_at(offer, "family")
                            ? "on demand in us-east-1, from the price list in aws/karpenter-provider-aws"
                            : "given")
                  : NULL);
}

static json_t *assess_setting(struct setting setting) {

    const struct trial *trial = setting.trial;
    struct parts parts = parts_of(setting);
    double needed = needed_bytes(setting), memory_gib = parts_memory_gib(parts, needed);
    json_t *candidate = identity_describe(setting, parts), *price = parts_price(parts, memory_gib);
    struct costed_machine machine = {field_number(price, "value"), field_number(setting.offer, "hourly"),
                                     .is_price_modelled = field_equals(price, "source", "modelled")};
    bool has_run_whole = true;
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        struct speed speed = speed_of(setting, trial->engine, phase);
        json_t *watts = parts_watts(parts, memory_gib, speed.package_watts);
        machine.tok_s[phase] = speed.tok_s;
        machine.speed_sources[phase] = speed.source;
        machine.watts[phase] = field_number(watts, "value");
        machine.is_power_modelled |= field_equals(watts, "source", "modelled");
        has_run_whole &= speed.command && !speed.is_folded;
        json_object_set_new(candidate, speed_keys[phase],
                            speed_describe(setting, speed, trial->engine, phase));
        json_object_set_new(candidate, watts_keys[phase], watts);
    }
    json_t *fits = has_run_whole                ? json_true()
                   : isnan(memory_gib + needed) ? json_null()
                                                : json_boolean(needed <= memory_gib * GIB);
    json_object_update_new(
        candidate,
        json_pack("{so so? so? so so sO*}", "decode_tok_s_per_sequence",
                  estimate_describe(estimate_scaled(machine.tok_s[PHASE_DECODE], 1.0 / setting.sequences),
                                    machine.speed_sources[PHASE_DECODE]),
                  "memory_gib", json_real(memory_gib), "needed_bytes", json_real(round(needed)),
                  "fits_in_memory", fits, "price", price, "dated", field_at(setting.offer, "dated")));

    json_object_update_new(candidate, cost_describe(&machine, trial->request->job, &trial->request->terms));
    candidate_judge(candidate, trial->request->targets, &trial->request->terms);
    return candidate;
}

static json_t *headroom_describe(struct setting setting) {
    const char *ours = engine_kind_names[ENGINE_MOEBENCH];
    json_t *headroom = json_object();
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        json_object_set_new(headroom, speed_keys[phase],
                            speed_describe(setting, speed_of(setting, ours, phase), ours, phase));
    return headroom;
}

// A prediction never displaces a measurement.
static bool is_improvement(const json_t *candidate, const json_t *best) {
    const char *key =
        field_number(best, "job_dollars.median") > 0 ? "job_dollars.median" : "job_hours.median";
    if (field_equals(candidate, "decode_tok_s.source", "modelled") &&
        !field_equals(best, "decode_tok_s.source", "modelled"))
        return false;
    if (standing_of(candidate) != standing_of(best)) return standing_of(candidate) < standing_of(best);
    return standing_of(best) != STANDING_MISSES && standing_of(best) != STANDING_TOO_SMALL &&
           field_number(candidate, key) * LEAST_BATCHING_GAIN < field_number(best, key);
}

json_t *candidate_assess(const struct trial *trial, const json_t *offer) {
    const struct advice_request *request = trial->request;
    struct hardware hardware;
    bool has_hardware = offer_hardware(offer, trial->cpus, &hardware, &(struct error){0});
    struct setting setting = {trial, offer, has_hardware ? &hardware : NULL, MAX(1, request->parallel)};
    json_t *best = assess_setting(setting);
    while (!request->parallel &&
           (setting.sequences *= 2) <= fmin(request->job.requests, MOST_CHOSEN_SEQUENCES)) {
        json_t *candidate = assess_setting(setting);
        bool improves = is_improvement(candidate, best);
        json_decref(improves ? best : candidate);
        if (improves) best = candidate;
    }
    setting.sequences = (int)field_number(best, "parallel");
    if (trial->wants_headroom) json_object_set_new(best, "headroom", headroom_describe(setting));
    return best;
}

// The rows of another tool as a record's contenders and cells.
#include "results/import/import.h"

#include <stdlib.h>

#include "results/statistics/statistics.h"

enum { MAX_COUNT = 1 << 30, MAX_CONTENDERS = 256, LONGEST_LABEL = 95 };
static const double LEAST_SPEED = 1e-6, MOST_SPEED = 1e9;

struct importer {
    struct sweep *sweep;
    struct import_facts facts;
};

static const char *guess_engine(struct bench_rows rows) {
    static const char *const ik_columns[] = {"repack", "rtr", "mla_attn", "mla", "fmoe", "amb"};
    FOR_EACH (row, rows) {
        FOR_EACH (setting, row->settings)
            if (name_index(setting->name, ik_columns, COUNT_OF(ik_columns)) >= 0) return "ik_llama.cpp";
        if (strstr(row->test, "@pp")) return "ik_llama.cpp";
        if (!isnan(row->n_depth) || strstr(row->test, "@ d")) return "llama.cpp";
    }
    return "llama.cpp or a fork";
}

static const char *model_name(const struct importer *importer, const struct bench_row *row) {
    const char *name = importer->facts.model ? importer->facts.model : row->model_filename;
    if (*name) return basename(strrchr(name, '\\') ? strrchr(name, '\\') + 1 : name);
    return *row->model_type ? row->model_type : "unnamed model";
}

static bool may_use_gpu(const struct bench_row *row) {
    static const char *const backends[] = {"CUDA", "ROCm", "Vulkan", "Metal", "MTL", "SYCL", "OpenCL"};
    bool has_gpu = *row->gpu_info;
    for (int index = 0; index < COUNT_OF(backends); index++)
        has_gpu |= strcasestr(row->backends, backends[index]) != NULL;
    return has_gpu;
}

static bool has_setting(struct engine_settings settings, const struct engine_setting *wanted) {
    FOR_EACH (setting, settings)
        if (text_equals(setting->name, wanted->name))
            return text_equals(setting->value.text, wanted->value.text);
    return false;
}

static int contender_of(struct importer *importer, const struct bench_row *row) {
    FOR_EACH (known, importer->sweep->contenders) {
        bool is_same = known->engine.settings.count == row->settings.count;
        FOR_EACH (setting, row->settings) is_same = is_same && has_setting(known->engine.settings, setting);
        if (is_same) return (int)(known - importer->sweep->contenders.values);
    }
    struct contender contender = BLANK(contender);
    contender.model.name = model_name(importer, row);
    contender.model.id = model_id_parse(contender.model.name);
    contender.engine.name = importer->facts.engine;
    contender.engine.settings = row->settings;
    if (may_use_gpu(row))
        LIST_ADD(contender.engine.warnings,
                 "This build has a GPU backend, so the speeds may not be the CPU's.");
    LIST_ADD(importer->sweep->contenders, contender);
    return importer->sweep->contenders.count - 1;
}

// A label is the settings in which the contenders differ.
static void set_labels(struct sweep *sweep) {
    FOR_EACH (contender, sweep->contenders) {
        struct text_list parts = {0};
        FOR_EACH (setting, contender->engine.settings) {
            bool is_common = true;
            FOR_EACH (other, sweep->contenders)
                is_common = is_common && has_setting(other->engine.settings, setting);
            if (!is_common) text_list_add(&parts, "%s=%s", setting->name, setting->value.text);
        }
        contender->label = parts.count ? kept_text("%.*s", LONGEST_LABEL, text_list_join(parts, " "))
                                       : contender->engine.name;
    }
}

struct bench_test {
    double prompt, generated, depth, parallel;
};

// Where a tool gives a mean alone, it is the one sample, and its deviation widens the interval.
static struct estimate speed_of(const struct bench_row *row, double mean, enum source source) {
    struct samples samples = row->samples_ts;
    double noise = RUN_NOISE_PERCENT / 100;
    if (!samples.count) {
        LIST_ADD(samples, mean);
        noise = hypot(noise, fmax(row->stddev_ts / mean, 0));
    }
    return samples_estimate(samples, samples_run_noise(samples, noise), source);
}

static const char *kv_of(const struct bench_row *row) {
    if (isnan(row->avg_ts)) return ""; // llama-bench alone shows a type that is not its default
    const char *keys = *row->type_k ? row->type_k : "f16", *values = *row->type_v ? row->type_v : "f16";
    return text_equals(keys, values) ? keys : kept_text("%s/%s", keys, values);
}

static bool is_count(double value) { return value >= 0 && value <= MAX_COUNT && value == floor(value); }
static bool is_speed(double value) { return value >= LEAST_SPEED && value <= MOST_SPEED; }

static bool add_cell(struct importer *importer, const struct bench_row *row, struct bench_test test,
                     double speed, struct error *error) {
    double threads = isnan(row->n_threads) ? importer->facts.threads : row->n_threads,
           tokens = test.prompt + test.generated;
    if (!is_count(test.prompt) || !is_count(test.generated) || !is_count(test.depth) ||
        !is_count(test.parallel) || !is_count(threads) || tokens == 0)
        return FAIL(error, STATUS_BAD_INPUT,
                    "line %d: a count of tokens or threads is missing or not a whole number", row->line);
    bool is_possible = is_speed(speed);
    FOR_EACH (sample, row->samples_ts) is_possible &= is_speed(*sample);
    if (!is_possible)
        return FAIL(error, STATUS_BAD_INPUT, "line %d: a speed is not between %g and %g tok/s", row->line,
                    LEAST_SPEED, MOST_SPEED);

    struct cell cell = BLANK(cell);
    cell.key = (struct cell_key){.contender = contender_of(importer, row),
                                 .phase = test.prompt > 0 ? PHASE_PREFILL : PHASE_DECODE,
                                 .tokens = (int)fmin(tokens, MAX_COUNT),
                                 .threads = (int)threads,
                                 .depth = (int)test.depth,
                                 .parallel = (int)test.parallel,
                                 .kv = kv_of(row)};
    cell.engine = importer->facts.engine;
    if (test.prompt > 0 && test.generated > 0) {
        cell.status = CELL_SKIPPED;
        cell.reason = "a pp+tg test mixes prefill and decode in one figure";
    } else {
        cell.tok_s = speed_of(row, speed, importer->facts.source);
    }
    LIST_ADD(importer->sweep->cells, cell);
    return importer->sweep->contenders.count <= MAX_CONTENDERS ||
           FAIL(error, STATUS_BAD_INPUT, "more than %d combinations of model and settings", MAX_CONTENDERS);
}

// Reads the count after `word` at *cursor, and steps past it; 0 where the word is not there.
static double take_count(const char **cursor, const char *word) {
    *cursor += strspn(*cursor, " +@");
    if (strncasecmp(*cursor, word, strlen(word)) != 0) return 0;
    *cursor += strlen(word);
    return number_take(cursor, UNIT_NONE);
}

// pp512, tg128, pp512+tg128, any of them with "@ d4096", or ik_llama.cpp's tg128@pp4096.
static bool add_llama_bench_row(struct importer *importer, const struct bench_row *row, struct error *error) {
    const char *cursor = row->test;
    struct bench_test test = {row->n_prompt, row->n_gen, fmax(row->n_depth, 0), 1};
    if (*cursor) {
        test.prompt = take_count(&cursor, "pp");
        test.generated = take_count(&cursor, "tg");
        test.depth = take_count(&cursor, "pp");
        test.depth += take_count(&cursor, "d");
    }
    if (*cursor) return FAIL(error, STATUS_BAD_INPUT, "line %d: unknown test '%s'", row->line, row->test);
    return add_cell(importer, row, test, row->avg_ts, error);
}

// A sweep's row is at depth N_KV. A batch's prompts start empty, and its decoding follows them.
static bool add_two_phase_row(struct importer *importer, const struct bench_row *row, struct error *error) {
    struct bench_test prefill = {row->pp, 0, row->n_kv, 1}, decode = {0, row->tg, row->n_kv, 1};
    if (!isnan(row->pl)) {
        bool shares_prompt = row->n_kv < row->pl * (row->pp + row->tg);
        prefill = (struct bench_test){row->pp, 0, 0, shares_prompt ? 1 : row->pl};
        decode = (struct bench_test){0, row->tg, row->pp, row->pl};
    }
    return ((row->pp == 0 && row->tg != 0) || add_cell(importer, row, prefill, row->speed_pp, error)) &&
           (row->tg == 0 || add_cell(importer, row, decode, row->speed_tg, error));
}

bool import_text(struct record *record, const char *text, struct import_facts facts, struct error *error) {
    struct bench_rows rows;
    if (!bench_output_parse(text, &rows, error)) return false;
    if (!facts.engine) facts.engine = guess_engine(rows);
    struct importer importer = {&record->sweep, facts};
    FOR_EACH (row, rows)
        if (!(isnan(row->avg_ts) ? add_two_phase_row : add_llama_bench_row)(&importer, row, error))
            return false;
    set_labels(&record->sweep);
    record->machine.cpu = facts.cpu ? facts.cpu : rows.values->cpu_info;
    return true;
}

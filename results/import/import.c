// The rows of another tool as a record's contenders and cells.
#include <stdlib.h>

#include "results/import/internal.h"
#include "results/statistics/statistics.h"

enum { MAX_COUNT = 1 << 30, MAX_CONTENDERS = 256, LONGEST_LABEL = 95 };
static const double LEAST_SPEED = 1e-6, MOST_SPEED = 1e9;

// Where a contender came from.
struct origin {
    const struct bench_row *row; // its first
    const struct row_model *model;
    const char *engine; // as the text shows it, or NULL
};

struct importer {
    struct sweep *sweep;
    struct import_facts facts;
    struct bench_rows rows;
    const struct row_model *models; // of each row
    LIST(struct origin) origins;    // of each contender
    bool used_engine, used_kv;      // of the facts
};

// ---- Contenders

static bool has_setting(struct engine_settings settings, const struct engine_setting *wanted) {
    FOR_EACH (setting, settings)
        if (text_equals(setting->name, wanted->name))
            return text_equals(setting->value.text, wanted->value.text);
    return false;
}

static bool are_of_one_run(const struct bench_row *one, const struct bench_row *other) {
    bool is_same = one->run == other->run && one->settings.count == other->settings.count;
    FOR_EACH (setting, other->settings) is_same = is_same && has_setting(one->settings, setting);
    return is_same;
}

// One row may show the engine of its whole run, as "tg128 @ d512" does.
static const char *engine_shown(const struct importer *importer, const struct bench_row *first) {
    for (const struct bench_row *row = first; row < importer->rows.values + importer->rows.count; row++)
        if (are_of_one_run(first, row) && row_engine(row)) return row_engine(row);
    return NULL;
}

// The user's engine gives way to another that the row shows.
static const char *engine_of(struct importer *importer, const struct bench_row *row) {
    const char *shown = engine_shown(importer, row), *given = importer->facts.engine,
               *base = importer->facts.engine_base;
    if (!given) return shown ? shown : *row->likely_engine ? row->likely_engine : "llama.cpp or a fork";
    if (shown && base && !text_equals(base, shown) && strcasecmp(given, shown) != 0) return shown;
    importer->used_engine = true;
    return given;
}

static void set_gpu_use(struct contender *contender, enum gpu_share share, bool had_no_gpu) {
    static const char *const warnings[GPU_FOR_ALL + 1] = {
        [GPU_IN_DOUBT] =
            "The text suggests a GPU, so the speeds may not be the CPU's. If none was used, import it with --no-gpu.",
        [GPU_FOR_PROMPTS] =
            "This build has a GPU backend, which takes prompts even with no layer there, so the speeds may not be the CPU's.",
        [GPU_FOR_ALL] = "This build has a GPU backend, so the speeds may not be the CPU's."};
    if (had_no_gpu) share = GPU_UNUSED;
    if (share != GPU_NOT_SHOWN) contender->uses_gpu = known(share != GPU_UNUSED);
    if (warnings[share]) LIST_ADD(contender->engine.warnings, warnings[share]);
}

static void add_contender(struct importer *importer, const struct bench_row *row) {
    const struct row_model *model = &importer->models[row - importer->rows.values];
    struct contender contender = BLANK(contender);
    contender.model = model->facts;
    contender.engine.name = engine_of(importer, row);
    contender.engine.settings = row->settings;
    set_gpu_use(&contender, row_gpu_share(row), importer->facts.had_no_gpu);
    contender.experts_used = row_experts_used(row);
    contender.experts_of_model = contender.experts_used ? model->experts_used : 0;
    if (contender_has_fewer_experts(&contender))
        text_list_add(&contender.engine.warnings,
                      "A setting leaves a token as few as %d experts, so the speeds are not the model's.",
                      contender.experts_used);
    LIST_ADD(importer->sweep->contenders, contender);
    LIST_ADD(importer->origins, {row, model, engine_shown(importer, row)});
}

static bool has_cell(const struct sweep *sweep, struct cell_key key) {
    FOR_EACH (cell, sweep->cells)
        if (cell->key.depth == key.depth && cell->key.tokens == key.tokens && cell_is_ok(cell) &&
            !key_differences(cell->key, key))
            return true;
    return false;
}

static bool continues(const struct origin *origin, const struct bench_row *row) {
    return are_of_one_run(origin->row, row) &&
           (!row_engine(row) || text_equals(row_engine(row), origin->engine));
}

// A table that comes to a cell for the second time has begun another run.
static int contender_of(struct importer *importer, const struct bench_row *row, struct cell_key key) {
    key.contender = -1;
    FOR_EACH (origin, importer->origins)
        if (continues(origin, row)) key.contender = (int)(origin - importer->origins.values);
    if (key.contender >= 0 &&
        (row->form == ROW_REQUEST || strchr(row->test, '+') || !has_cell(importer->sweep, key)))
        return key.contender;
    add_contender(importer, row);
    return importer->origins.count - 1;
}

// A label is the settings in which the contenders differ, and its line where those do not tell it apart.
static void set_labels(struct importer *importer) {
    const char **labels = keep(importer->origins.count, sizeof *labels);
    FOR_EACH (contender, importer->sweep->contenders) {
        struct text_list parts = {0};
        FOR_EACH (setting, contender->engine.settings) {
            bool is_common = true;
            FOR_EACH (other, importer->sweep->contenders)
                is_common = is_common && has_setting(other->engine.settings, setting);
            if (!is_common) text_list_add(&parts, "%s=%s", setting->name, setting->value.text);
        }
        const char *label = parts.count ? text_list_join(parts, " ") : contender->engine.name;
        int length = (int)MIN(strlen(label), LONGEST_LABEL);
        while (length && (label[length] & 0xc0) == 0x80) length--;
        labels[contender - importer->sweep->contenders.values] = kept_text("%.*s", length, label);
    }
    FOR_EACH (origin, importer->origins) {
        const struct bench_row *row = origin->row;
        int index = (int)(origin - importer->origins.values);
        int alike = 0;
        for (int other = 0; other < importer->origins.count; other++)
            alike += text_equals(labels[other], labels[index]);
        importer->sweep->contenders.values[index].label =
            alike > 1 ? kept_text("%s (line %d%s%s)", labels[index], row->line, *row->column ? ", " : "",
                                  row->column)
                      : labels[index];
    }
}

// ---- Cells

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

static bool is_count(double value) { return value >= 0 && value <= MAX_COUNT && value == floor(value); }
static bool is_speed(double value) { return value >= LEAST_SPEED && value <= MOST_SPEED; }

static bool add_cell(struct importer *importer, const struct bench_row *row, struct bench_test test,
                     double speed, struct error *error) {
    double threads = test.prompt > 0 && row->n_threads_batch > 0 ? row->n_threads_batch : row->n_threads;
    if (isnan(threads)) threads = importer->facts.threads;
    double tokens = test.prompt + test.generated;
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
    cell.key = (struct cell_key){.phase = test.prompt > 0 ? PHASE_PREFILL : PHASE_DECODE,
                                 .tokens = (int)fmin(tokens, MAX_COUNT),
                                 .threads = (int)threads,
                                 .depth = (int)test.depth,
                                 .parallel = (int)test.parallel,
                                 .kv = row_kv(row, importer->facts.kv)};
    importer->used_kv |= text_equals(cell.key.kv, importer->facts.kv);
    cell.key.contender = contender_of(importer, row, cell.key);
    cell.engine = importer->sweep->contenders.values[cell.key.contender].engine.name;
    const char *reason = test.prompt > 0 && test.generated > 0
                             ? "a pp+tg test mixes prefill and decode in one figure"
                         : row->is_speculative && test.generated > 0
                             ? "with speculative decoding, the speed depends on the text"
                             : row->unusable;
    if (*reason) {
        cell.status = CELL_SKIPPED;
        cell.reason = reason;
    } else {
        cell.tok_s = speed_of(row, speed, importer->facts.source);
        cell.tok_s_per_sequence = row->tok_s_per_sequence;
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
    *cursor += strspn(*cursor, " -");
    return number_take(cursor, UNIT_NONE);
}

// pp512, tg128, pp512+tg128, any of them with "@ d4096", or ik_llama.cpp's tg128@pp4096.
static bool add_test_row(struct importer *importer, const struct bench_row *row, struct error *error) {
    const char *cursor = row->test;
    struct bench_test test = {fmax(row->n_prompt, 0), fmax(row->n_gen, 0), fmax(row->n_depth, 0),
                              fmax(row->pl, 1)};
    if (*cursor) {
        test.prompt = take_count(&cursor, "pp");
        test.generated = take_count(&cursor, "tg");
        double depth = take_count(&cursor, "pp");
        depth += take_count(&cursor, "d");
        if (depth != 0) test.depth = depth;
    }
    if (*cursor)
        return FAIL(error, STATUS_BAD_INPUT,
                    "line %d: unknown test '%s'; write it like pp512, tg128 or tg128 @ d4096", row->line,
                    row->test);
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
    bool has_decode = row->tg != 0 && !isnan(row->speed_tg);
    bool has_prefill = !has_decode || (row->pp != 0 && !isnan(row->speed_pp));
    return (!has_prefill || add_cell(importer, row, prefill, row->speed_pp, error)) &&
           (!has_decode || add_cell(importer, row, decode, row->speed_tg, error));
}

// ---- What the user said, against the text

// Tables that show no model all take the user's name. One model on one CPU cannot decode twice as fast in one
// of them as in another, with the same threads.
static bool check_guessed_models(const struct importer *importer, struct error *error) {
    struct cell_list firsts = {0};
    bool *is_listed = keep(importer->origins.count, sizeof *is_listed);
    FOR_EACH (cell, importer->sweep->cells) {
        const struct contender *contender = &importer->sweep->contenders.values[cell->key.contender];
        const struct origin *origin = &importer->origins.values[cell->key.contender];
        if (is_listed[cell->key.contender] || !origin->model->is_guessed || contender->uses_gpu.is_true ||
            !cell_is_ok(cell) || cell->key.phase != PHASE_DECODE || cell->key.depth > 1024)
            continue;
        is_listed[cell->key.contender] = true;
        FOR_EACH (first, firsts) {
            double one = (*first)->tok_s.median, other = cell->tok_s.median;
            if ((*first)->key.threads == cell->key.threads && (*first)->key.parallel == cell->key.parallel &&
                fmax(one, other) > 2 * fmin(one, other))
                return FAIL(
                    error, STATUS_BAD_INPUT,
                    "lines %d and %d name no model and decode at %g and %g tok/s, so they are of two models or "
                    "machines, and -m names one. Import each on its own",
                    importer->origins.values[(*first)->key.contender].row->line, origin->row->line, one,
                    other);
        }
        LIST_ADD(firsts, cell);
    }
    return true;
}

static bool check_facts(const struct importer *importer, struct error *error) {
    struct import_facts facts = importer->facts;
    if (facts.engine && !importer->used_engine)
        return FAIL(error, STATUS_BAD_INPUT, "--engine is %s, but the text is the output of %s", facts.engine,
                    importer->sweep->contenders.values->engine.name);
    if (facts.kv && !importer->used_kv)
        return FAIL(error, STATUS_BAD_INPUT, "--kv is %s, but the text shows %s", facts.kv,
                    importer->sweep->cells.values->key.kv);
    FOR_EACH (origin, importer->origins) {
        const struct bench_row *row = origin->row, *first = importer->origins.values->row;
        if (facts.had_no_gpu && row_gpu_share(row) == GPU_FOR_ALL)
            return FAIL(error, STATUS_BAD_INPUT, "--no-gpu is given, but line %d is of a run on a GPU",
                        row->line);
        if (*row->cpu_info && *first->cpu_info && !text_equals(row->cpu_info, first->cpu_info))
            return FAIL(
                error, STATUS_BAD_INPUT,
                "a record is of one machine, but lines %d and %d are of '%s' and '%s'. Import each on its own",
                first->line, row->line, first->cpu_info, row->cpu_info);
    }
    return check_guessed_models(importer, error);
}

bool import_text(struct record *record, const char *text, struct import_facts facts, struct error *error) {
    struct paste paste;
    if (!paste_read(text, &paste, error)) return false;
    if (facts.unread) text_list_extend(facts.unread, paste.unread);
    struct importer importer = {&record->sweep, facts, paste.rows,
                                .models = row_models(paste.rows, &facts, error)};
    if (!importer.models) return false;
    FOR_EACH (row, paste.rows)
        if (!(row->form == ROW_PHASES ? add_two_phase_row : add_test_row)(&importer, row, error))
            return false;
    set_labels(&importer);
    record->machine.cpu = facts.cpu ? facts.cpu : paste.rows.values->cpu_info;
    return check_facts(&importer, error);
}

#include "analysis/regression/regression.h"
#include "reports/gate/gate.h"
#include "reports/run/run.h"
#include "results/statistics/statistics.h"

enum { MOST_NAMED = 3, MOST_RECORDS = 3 };

const char *duration_text(double seconds) {
    static const char *const units[] = {"s", "ms", "\u00b5s", "ns"};
    int unit = 0;
    for (; seconds < 1 && unit + 1 < COUNT_OF(units); unit++) seconds *= 1e3;
    return kept_text("%s %s", number_text(seconds), units[unit]);
}

static const char *change_text(double ratio) { return kept_text("%+.1f%%", 100 * (ratio - 1)); }

// ---- Sentences

// Such as "+3.1% in time, the most in experts".
static const char *case_finding(const struct case_result *result) {
    if (*result->reason) return result->reason;
    if (result->verdict == CASE_BASE_ONLY) return "only in the base";
    if (result->verdict == CASE_HEAD_ONLY) return "only in the head";
    if (!isfinite(result->time_ratio.median)) return "not measured";
    return kept_text("%s in time%s", estimate_text(result->time_ratio, change_text),
                     result->culprit ? kept_text(", the most in %s", operator_names[result->culprit->name])
                                     : "");
}

// The slowdown that `same` rules out.
static const char *resolution_text(const struct cases *cases) {
    double usual = cases->resolution_percent, model = cases->model_resolution_percent;
    return fabs(model - usual) > 1e-6 ? kept_text("%g%%, or %g%% for a whole model", usual, model)
                                      : kept_text("%g%%", usual);
}

static const char *summary_of(const struct cases *cases) {
    if (cases->verdict == CASE_OK) return "Every kernel that ran agrees with the scalar reference";
    if (cases->verdict == CASE_SAME)
        return kept_text("Every case compared rules out a slowdown of %s", resolution_text(cases));
    for (int side = 0; side < SIDE_COUNT && cases->verdict == CASE_INCONCLUSIVE; side++)
        if (cases->sides[side].is_unfinished)
            return kept_text("The %s's run did not finish; the same command with --resume completes it",
                             side_names[side]);
    if (!cases_count(cases, cases->verdict)) return "No case has a time on both sides";
    struct text_list named = {0};
    FOR_EACH (result, cases->results)
        if (result->verdict == cases->verdict && named.count < MOST_NAMED)
            text_list_add(&named, "%s (%s)", result->name, case_finding(result));
    int count = cases_count(cases, cases->verdict);
    return kept_text("%d of %s %s%s: %s%s", count, counted(cases->results.count, "case"),
                     case_verdict_names[cases->verdict],
                     cases->verdict == CASE_FASTER ? ", and none slower" : "", text_list_join(named, ", "),
                     count > MOST_NAMED ? " and more" : "");
}

void cases_explain(struct record *record) { record->cases->summary = summary_of(record->cases); }

struct text_list differences_text(struct facts differences) {
    struct text_list texts = {0};
    FOR_EACH (fact, differences)
        text_list_add(&texts, "%s: %.200s and %.200s", fact->name, fact->text, fact->other);
    return texts;
}

static struct text_list cautions_of(const struct record *record) {
    const struct cases *cases = record->cases;
    const struct side_facts *head = &cases->sides[HEAD];
    struct text_list notes = record_cautions(record);
    FOR_EACH (difference, cases->differences)
        text_list_add_new(&notes, "The records differ in %s.", *difference);
    struct text_list lists[] = {cases->warnings, cases->sides[BASE].engine.warnings, head->engine.warnings};
    for (int list = 0; list < COUNT_OF(lists); list++)
        FOR_EACH (warning, lists[list]) text_list_add_new(&notes, "%s", *warning);
    if (head->is_virtual && (cases_count(cases, CASE_SLOWER) || cases_count(cases, CASE_FASTER)))
        LIST_ADD(
            notes,
            "The records are of a VM, whose host can change its speed between runs by more than either shows: confirm a change with `moebench gate`.");
    if (!text_is_empty(head->warning)) LIST_ADD(notes, head->warning);
    for (int side = 0; side < SIDE_COUNT; side++)
        if (cases->sides[side].had_other_load)
            text_list_add(&notes,
                          "Warning (other_load): other programs were using the CPUs when the %s began.",
                          side_names[side]);
    bool is_noise = false;
    FOR_EACH (result, cases->results) is_noise |= result->verdict == CASE_INCONCLUSIVE && !*result->reason;
    int lone = cases_count(cases, CASE_BASE_ONLY) + cases_count(cases, CASE_HEAD_ONLY);
    if (lone) text_list_add(&notes, "Cases on one side alone, and so not compared: %d.", lone);
    if (cases->verdict == CASE_INCONCLUSIVE && (is_noise || record->kind == RECORD_GATE))
        LIST_ADD(notes,
                 record->kind == RECORD_GATE
                     ? "A longer --budget, fewer --cases or a wider --resolution may settle it."
                     : "Stored records cannot tell more: `moebench gate` runs two builds side by side.");
    return notes;
}

static const char *side_text(const struct record *record, int which) {
    const struct side_facts *side = &record->cases->sides[which];
    bool is_gate = record->kind == RECORD_GATE;
    const char *revision = !is_gate              ? side->revision
                           : *side->build.commit ? side->build.commit
                                                 : side->build.hash,
               *detail = !is_gate              ? side->label
                         : *side->engine.flags ? side->engine.flags
                                               : side->engine.variant;
    return kept_text("%s%s%s%s", is_gate ? side->program : side->started, *revision ? " at " : "", revision,
                     *detail ? kept_text(" (%s)", detail) : "");
}

static const char *origin_text(const struct record *record) {
    const struct cases *cases = record->cases;
    if (record->kind == RECORD_KERNELS)
        return kept_text("%s on %s, %s, %s.", text_list_join(cases->workload.isas, ", "), record->machine.cpu,
                         counted(cases->workload.threads, "thread"), record->started);
    const char *sides = kept_text("Base: %s. Head: %s.", side_text(record, BASE), side_text(record, HEAD));
    if (record->kind == RECORD_COMPARE) return sides;
    return kept_text("%s On %s, in %.0f of at most %g s.", sides, record->machine.cpu, cases->seconds,
                     cases->budget_seconds);
}

// ---- Tables

static const char *rate_text(double rate) { return isfinite(rate) ? number_text(rate) : ""; }
static const char *ceiling_text(double rate) { return number_text(rate ? rate : NAN); }

static void write_kernels(struct page *page, const struct cases *cases) {
    struct table table = {0};
    TABLE_COLUMNS(&table, ALIGN_LEFT, "case");
    TABLE_COLUMNS(&table, ALIGN_RIGHT, "a call", "GB/s", "GOPS", "share");
    TABLE_COLUMNS(&table, ALIGN_LEFT, "of ceiling", "check");
    FOR_EACH (result, cases->results) {
        TABLE_PUT(&table, result->name, estimate_text(result->seconds, duration_text), rate_text(result->gbs),
                  rate_text(result->gops),
                  isfinite(result->ceiling_share) ? kept_text("%.0f%%", 100 * result->ceiling_share) : "",
                  result->ceiling ? kernel_limit_names[result->ceiling] : "");
        table_put(&table, "%s%s%s", case_verdict_names[result->verdict], *result->reason ? ": " : "",
                  result->reason);
    }
    page_table(page, &table);
    const struct ceilings *of = &cases->ceiling.of;
    page_text(
        page, "p class=note",
        "Times are measured; rates and shares are derived from them. The machine's ceilings at this thread count, measured in the same run: memory %s GB/s, cache %s GB/s, and compute %s int8, %s int16, %s bf16 and %s fp32 GOPS.",
        ceiling_text(of->read_gbs), ceiling_text(of->working_set_gbs),
        ceiling_text(of->gops[ARITHMETIC_INT8]), ceiling_text(of->gops[ARITHMETIC_INT16]),
        ceiling_text(of->gops[ARITHMETIC_BF16]), ceiling_text(of->gops[ARITHMETIC_FP32]));
}

static void put_change(struct table *table, const struct case_result *result) {
    struct estimate ratio = result->time_ratio;
    double detectable = result->detectable_percent;
    TABLE_PUT(table, result->name, case_verdict_names[result->verdict]);
    for (int side = 0; side < SIDE_COUNT; side++)
        TABLE_PUT_ESTIMATE(table, result->side_seconds[side], duration_text);
    TABLE_PUT_ESTIMATE(table, ratio, change_text);
    TABLE_PUT(table,
              isfinite(ratio.low + ratio.high)
                  ? kept_text("%+.1f to %s", 100 * (ratio.low - 1), change_text(ratio.high))
                  : "",
              detectable > 100       ? "over 100%"
              : isfinite(detectable) ? kept_text("%.1f%%", detectable)
                                     : "",
              result->rounds ? kept_text("%d", result->rounds) : "",
              result->culprit ? kept_text("%s adds %.1f%%", operator_names[result->culprit->name],
                                          result->culprit->added_percent)
                              : result->reason);
}

static void write_changes(struct page *page, const struct record *record) {
    const struct cases *cases = record->cases;
    struct table table = {0};
    TABLE_COLUMNS(&table, ALIGN_LEFT, "case", "verdict");
    TABLE_COLUMNS(&table, ALIGN_RIGHT, "base", "head", "time", "95% interval", "detects", "rounds");
    TABLE_COLUMNS(&table, ALIGN_LEFT, "why");
    for (enum case_verdict verdict = 0; verdict < CASE_VERDICT_COUNT; verdict++)
        FOR_EACH (result, cases->results)
            if (result->verdict == verdict) put_change(&table, result);
    page_table(page, &table);
    bool has_published = false;
    FOR_EACH (result, cases->results)
        for (int side = 0; side < SIDE_COUNT; side++)
            has_published |= result->side_seconds[side].source == SOURCE_PUBLISHED;
    page_text(
        page, "p class=note",
        "Times are for a kernel's call or a model's token, and are measured%s; the changes are derived from %s. Slower and faster are beyond %g%%, with a chance of at most %g%% that any case raises a false alarm. Same rules out a slowdown of %s. \"detects\" is the slowdown that would be caught 19 times in 20.",
        has_published ? " unless " PUBLISHED_MARK " marks them as published" : "",
        record->kind == RECORD_GATE ? "paired samples" : "them, with an allowance for the noise between runs",
        cases->margin_percent, 100 * FALSE_ALARM_RATE, resolution_text(cases));
}

static void write_cases(struct page *page, const struct record *record) {
    page_text(page, "h2", "moebench %s%s%s: %s", record_kind_names[record->kind], *record->label ? ", " : "",
              record->label, case_verdict_names[record->cases->verdict]);
    page_text(page, "p", "%s.", record->cases->summary);
    if (record->kind == RECORD_KERNELS)
        write_kernels(page, record->cases);
    else
        write_changes(page, record);
    page_list(page, "warning", cautions_of(record));
    page_sentence(page, "p class=note", origin_text(record));
}

void cases_write_text(const struct record *record, FILE *file) {
    write_cases(&(struct page){.file = file, .format = TABLE_TERMINAL}, record);
}

void cases_write_markdown(const struct record *record, FILE *file) {
    write_cases(&(struct page){.file = file, .format = TABLE_MARKDOWN}, record);
}

void cases_section(struct page *page, struct records records) {
    struct records sorted = records_by_age(records);
    int count = 0;
    for (int index = sorted.count; index-- > 0;)
        if (sorted.values[index]->cases && count++ < MOST_RECORDS) write_cases(page, sorted.values[index]);
    if (count > MOST_RECORDS)
        page_text(page, "p class=note",
                  "These are the newest %d of %d records of kernels, gates and comparisons.", MOST_RECORDS,
                  count);
}

// ---- For programs

void cases_write_csv(const struct record *record, FILE *file) {
    // clang-format off
#define COLUMN(path) CSV_COLUMN(case_result, #path, path)
#define SIDE_COLUMNS(member) CSV_COLUMN(case_result, "base_seconds." #member, side_seconds[BASE].member), \
                             CSV_COLUMN(case_result, "head_seconds." #member, side_seconds[HEAD].member)
    static const struct csv_column
        kernel[] = {COLUMN(name), COLUMN(verdict), COLUMN(reason), COLUMN(isa), COLUMN(seconds.median), COLUMN(seconds.low),
                    COLUMN(seconds.high), COLUMN(gbs), COLUMN(gops), COLUMN(ceiling), COLUMN(ceiling_share), {0}},
        change[] = {SIDE_COLUMNS(median), COLUMN(time_ratio.median), COLUMN(time_ratio.low), COLUMN(time_ratio.high),
                    COLUMN(detectable_percent), COLUMN(rounds), {0}},
        sources[] = {COLUMN(seconds.source), SIDE_COLUMNS(source), COLUMN(time_ratio.source), {0}};
    // clang-format on
    struct table table = {0};
    csv_headings(&table, kernel);
    TABLE_COLUMNS(&table, ALIGN_LEFT, "per");
    csv_headings(&table, change);
    TABLE_COLUMNS(&table, ALIGN_LEFT, "operator.name");
    csv_headings(&table, sources);
    FOR_EACH (result, record->cases->results) {
        csv_put(&table, kernel, &case_result_schema, result);
        TABLE_PUT(&table, record->kind == RECORD_KERNELS ? "" : time_unit_names[result->per]);
        csv_put(&table, change, &case_result_schema, result);
        TABLE_PUT(&table, result->culprit ? operator_names[result->culprit->name] : "");
        csv_put(&table, sources, &case_result_schema, result);
    }
    table_write(&table, TABLE_CSV, file);
}

void cases_write_junit(const struct record *record, FILE *file) {
    static const char *const elements[CASE_VERDICT_COUNT] = {
        [CASE_FAILED] = "error",      [CASE_SLOWER] = "failure",    [CASE_INCONCLUSIVE] = "skipped",
        [CASE_BASE_ONLY] = "skipped", [CASE_HEAD_ONLY] = "skipped", [CASE_SKIPPED] = "skipped"};
    const struct cases *cases = record->cases;
    const char *kind = record_kind_names[record->kind];
    int failures = cases_count(cases, CASE_SLOWER), errors = cases_count(cases, CASE_FAILED), not_passed = 0;
    FOR_EACH (result, cases->results) not_passed += elements[result->verdict] != NULL;
    fprintf(
        file,
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
        "<testsuite name=\"moebench %s\" tests=\"%d\" failures=\"%d\" errors=\"%d\" skipped=\"%d\" time=\"%.1f\">\n",
        kind, cases->results.count, failures, errors, not_passed - failures - errors,
        fmax(0, cases->seconds));
    FOR_EACH (result, cases->results) {
        fprintf(file, "<testcase classname=\"moebench.%s\" name=\"", kind);
        text_write(result->name, TABLE_HTML, file);
        if (elements[result->verdict]) {
            fprintf(file, "\"><%s message=\"%s: ", elements[result->verdict],
                    case_verdict_names[result->verdict]);
            text_write(case_finding(result), TABLE_HTML, file);
        }
        fputs(elements[result->verdict] ? "\"/></testcase>\n" : "\"></testcase>\n", file);
    }
    fputs("</testsuite>\n</testsuites>\n", file);
}

struct benchmark {
    const char *name, *unit, *range;
    double value;
};

struct benchmarks {
    LIST(struct benchmark) all;
};

SCHEMA(benchmark, FIELD(benchmark, name, ALWAYS), FIELD(benchmark, unit, ALWAYS),
       FIELD(benchmark, value, ALWAYS), FIELD(benchmark, range, ALWAYS));
SCHEMA_AS(benchmarks, benchmarks, (.is_bare = true), FIELD_LIST(benchmarks, all, benchmark, ALWAYS));

void cases_write_benchmark_json(const struct record *record, FILE *file) {
    struct case_times times = record_times(record);
    struct benchmarks benchmarks = {0};
    FOR_EACH (time, times) {
        struct estimate us = estimate_scaled(time->seconds, 1e6);
        if (!time->reason)
            LIST_ADD(benchmarks.all, {time->name, kept_text("us/%s", time_unit_names[time->per]),
                                      kept_text("\u00b1 %.3g", estimate_margin(us) * us.median), us.median});
    }
    schema_print(&benchmarks_schema, &benchmarks, 1, file);
}

#include "tests/fuzz/targets.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "analysis/claims/claims.h"
#include "analysis/fleet/fleet.h"
#include "analysis/regression/regression.h"
#include "common/files.h"
#include "engine/forward/forward.h"
#include "engine/text/text.h"
#include "harness/cli/cli.h"
#include "probes/counters/internal.h"
#include "reports/fleet/fleet.h"
#include "reports/gate/gate.h"
#include "reports/probe/probe.h"
#include "reports/report.h"
#include "reports/run/run.h"
#include "results/import/import.h"

static void require(bool holds, const char *promise) {
    if (holds) return;
    fprintf(stderr, "broken promise: %s\n", promise);
    abort();
}
#define REQUIRE(promise) require(promise, #promise)

// A refusal is one line that blames the input.
static bool refused(const struct error *error) {
    REQUIRE(error->status == STATUS_BAD_INPUT && error->message[0] && !strchr(error->message, '\n'));
    return false;
}

// The path of a file in memory that holds the bytes until the next call.
static const char *as_file(const void *bytes, size_t size) {
    static char path[32];
    static int descriptor;
    if (!descriptor) descriptor = memfd_create("input", MFD_CLOEXEC);
    REQUIRE(pwrite(descriptor, bytes, size, 0) == (ssize_t)size && ftruncate(descriptor, (off_t)size) == 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    return path;
}

static char *as_text(const uint8_t *bytes, size_t size) { return memcpy(allocate(size + 1, 1), bytes, size); }

// What `inspect` and `run` do with a header before they read any weight.
static bool plan_model(const char *name) {
    struct error error = {0};
    struct model *model = model_open(name, 0, &error);
    if (!model) return refused(&error);
    struct model_stats stats = model_stats(model);
    REQUIRE(stats.active_parameters <= stats.parameters && stats.expert_bytes <= stats.weight_bytes);
    struct work work = model_work(model, (struct pass_size){2, 16, 1024, KV_F16});
    REQUIRE(isfinite(work_total(&work).bytes) && work_total(&work).bytes > 0);
    struct context_size context = {.sequences = 1, .positions = 64, .batch = 16, .outputs = 1, .threads = 2};
    struct memory_limits limits = {1 << 30, 1 << 20, .may_fold = true};
    struct memory_plan plan;
    if (plan_memory(model, &context, limits, &plan, &error))
        REQUIRE(plan.planned_bytes <= limits.budget_bytes);
    model_check_complete(model, &error);
    model_close(model);
    return true;
}

static bool open_gguf(const uint8_t *bytes, size_t size) {
    gguf_close(
        gguf_parse(bytes, size, &(struct error){0})); // a sanitizer sees the end of these, not of a mapping
    return plan_model(as_file(bytes, size));
}

// A description is known by the ending of its name, which a link supplies.
static bool open_description(const uint8_t *bytes, size_t size) {
    char *link = format_text("%s/moebench-fuzz-%d.json", P_tmpdir, getpid());
    char *name = format_text("%s:q4_k_m", link);
    REQUIRE(symlink(as_file(bytes, size), link) == 0);
    bool opened = plan_model(name);
    unlink(link);
    free(name);
    free(link);
    return opened;
}

// The text to encode stands in the header, under the key "text".
static bool tokenize(const uint8_t *bytes, size_t size) {
    struct error error = {0};
    struct gguf *gguf = gguf_parse(bytes, size, &error);
    struct tokenizer *tokenizer = gguf ? tokenizer_open(gguf, &error) : NULL;
    struct tokens tokens = {0};
    unsigned flags = size % 4;
    bool encoded =
        tokenizer && tokenizer_encode(tokenizer, gguf_text(gguf_find(gguf, "text")), flags, &tokens, &error);
    for (size_t index = 0; index < tokens.count; index++) {
        int32_t id = tokens.ids[index];
        REQUIRE(id >= 0 && (uint64_t)id < gguf_find(gguf, "tokenizer.ggml.tokens")->count);
        char piece[MAX_TOKEN_BYTES];
        REQUIRE(tokenizer_decode(tokenizer, id, piece) <= MAX_TOKEN_BYTES);
    }
    free(tokens.ids);
    tokenizer_close(tokenizer);
    gguf_close(gguf);
    return encoded || refused(&error);
}

// The record again, as if a later commit had made it, so that there is a comparison and a history.
static void add_successor(struct records *records, const struct record *record) {
    struct record *later = KEEP(*(struct record *)record), *comparison = record_new(RECORD_COMPARE);
    later->build.commit = "later";
    if (later->cases) {
        later->cases = KEEP(*later->cases);
        later->cases->sides[HEAD].build.commit = "later";
    }
    LIST_ADD(*records, later);
    if (!record_has_times(record)) return;
    comparison->cases->margin_percent = 1;
    comparison->cases->resolution_percent = 10;
    comparison->cases->run_noise_percent = 2;
    records_compare(record, later, false, comparison);
    cases_explain(comparison);
    LIST_ADD(*records, comparison);
}

// Three nodes that all gave this record.
static void add_fleet(struct records *records, const struct record *record) {
    struct records nodes = {0};
    for (const char *const *host = TEXTS("a", "b", "c"); *host; host++) {
        struct record *node = KEEP(*(struct record *)record);
        node->host = *host;
        LIST_ADD(nodes, node);
    }
    struct record *fleet = record_new(RECORD_FLEET);
    fleet->fleet = keep(1, sizeof *fleet->fleet);
    fleet->fleet->tolerance_percent = 5;
    fleet_analyse(nodes, fleet);
    fleet_explain(fleet);
    REQUIRE(fleet->fleet->nodes.count == 3);
    LIST_ADD(*records, fleet);
}

static bool render_record(const uint8_t *bytes, size_t size) {
    struct error error = {0};
    struct record *record = record_load(as_file(bytes, size), &error);
    if (!record) return refused(&error);
    struct records records = {0};
    if (record_describes_node(record)) add_fleet(&records, record);
    LIST_ADD(records, record);
    add_successor(&records, record);
    FILE *nowhere = fopen("/dev/null", "we");
    sweep_write_text(record, TABLE_TERMINAL, nowhere);
    if (record->kind == RECORD_PROBE) probe_write(record, TABLE_TERMINAL, nowhere);
    cells_write_csv(records, nowhere);
    // Plots are scripted but not drawn, and the complaint about that is dropped.
    setenv("PATH", "/nonexistent", 1);
    FILE *messages = stderr;
    stderr = nowhere;
    report_write(records, (enum report_format[]){REPORT_HTML, REPORT_MARKDOWN, REPORT_CSV}[size % 3],
                 nowhere);
    stderr = messages;
    fclose(nowhere);
    return true;
}

// Whatever `import` accepts becomes a record that loads.
static bool import_bench_output(const uint8_t *bytes, size_t size) {
    struct error error = {0};
    char *text = file_read_text(as_file(bytes, size), &error);
    struct record *record = record_new(RECORD_IMPORT);
    bool imported =
        text && import_text(record, text, (struct import_facts){.source = SOURCE_PUBLISHED}, &error);
    free(text);
    if (!imported) return refused(&error);
    struct text_stream saved;
    record_print(record, text_stream_open(&saved));
    const struct record *loaded = record_parse(text_stream_finish(&saved), "saved", &error);
    REQUIRE(loaded && loaded->sweep.cells.count > 0);
    return true;
}

// Quotes and published runs go through the same reader, with other columns.
static bool read_claims(const uint8_t *bytes, size_t size) {
    struct error error = {0};
    struct claims claims = {0};
    if (!claims_add(&claims, as_file(bytes, size), &error)) return refused(&error);
    claims_name(claims);
    FOR_EACH (claim, claims) REQUIRE(*claim->id);
    return true;
}

static bool read_likwid_output(const uint8_t *bytes, size_t size) {
    static const unsigned groups[] = {FEEDS(CONTROLLER_BYTES), FEEDS(JOULES),
                                      FEEDS(L3_READS) | FEEDS(L3_MISSES)};
    char *text = as_text(bytes, size);
    bool any_is_read = false;
    for (int group = 0; group < COUNT_OF(groups); group++) {
        double counts[QUANTITY_COUNT] = {0};
        if (!likwid_parse(text, groups[group], counts, &(struct obstacle){0})) continue;
        any_is_read = true;
        for (int quantity = 0; quantity < QUANTITY_COUNT; quantity++)
            REQUIRE(isfinite(counts[quantity]) && counts[quantity] >= 0);
    }
    free(text);
    return any_is_read;
}

// A line is one character that chooses an option, and its value.
static bool parse_options(const uint8_t *bytes, size_t size) {
    static char *const names[] = {"-n", "-c", "--sizes", "--share", "--kv"}; // '2' to '6'
    enum { MOST_ARGUMENTS = 17, MOST = 100000 };
    struct int_list numbers = {0}, types = {0};
    struct bytes_list sizes = {0};
    double share = 0;
    int count = 1;
    const struct option_row rows[] = {
        {"numbers", 'n', "LIST", "", parse_int_list, &numbers, .least = 1, .most = MOST},
        {"count", 'c', "N", "", parse_int, &count, .least = 1, .most = INT32_MAX},
        {"sizes", 0, "LIST", "", parse_bytes_list, &sizes, .least = 1, .most = INT64_MAX},
        {"share", 0, "X", "", parse_real, &share, .most = 1},
        {"kv", 0, "LIST", "", parse_choice_list, &types, .choices = kv_type_names,
         .choice_count = KV_TYPE_COUNT},
        {0},
    };
    char *text = as_text(bytes, size), *rest = text, *argv[MOST_ARGUMENTS + 1] = {"fuzz"};
    int argc = 1;
    while (rest && *rest && argc < MOST_ARGUMENTS) {
        char *line = strsep(&rest, "\n");
        argv[argc++] = names[(uint8_t)*line % COUNT_OF(names)];
        argv[argc++] = line + (*line != '\0');
    }
    struct error error;
    bool parsed = options_parse(argc, argv, &(struct usage){"", "", .rows = rows}, &error);
    REQUIRE(parsed || error.status == STATUS_BAD_INPUT);
    REQUIRE(!parsed || (count >= 1 && share >= 0 && share <= 1));
    for (int index = 0; index < numbers.count; index++)
        REQUIRE(numbers.values[index] >= 1 && numbers.values[index] <= MOST);
    for (int index = 0; index < sizes.count; index++)
        REQUIRE(sizes.values[index] >= 1 && sizes.values[index] <= INT64_MAX);
    for (int index = 0; index < types.count; index++) REQUIRE(types.values[index] < KV_TYPE_COUNT);
    free(text);
    return parsed;
}

const struct fuzz_target fuzz_targets[] = {
    {"gguf", open_gguf, false},
    {"description", open_description, true},
    {"tokenizer", tokenize, false},
    {"record", render_record, true},
    {"bench", import_bench_output, true},
    {"likwid", read_likwid_output, false},
    {"options", parse_options, false},
    {"claims", read_claims, false},
    {0},
};

bool fuzz_run(const struct fuzz_target *target, const uint8_t *bytes, size_t size) {
    const void *mark = kept_mark();
    bool accepted = target->run(bytes, size);
    kept_release(mark);
    return accepted;
}

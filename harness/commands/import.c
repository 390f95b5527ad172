#include "results/import/import.h"

#include <stdlib.h>

#include "common/files.h"
#include "harness/cli/cli.h"

bool import_command(int argc, char **argv, struct error *error) {
    static const char *const sources[] = {"published", "measured"};
    struct import_facts facts = {0};
    struct recorder recorder = {0};
    struct text_list paths = {0};
    int source = 0;
    // clang-format off
    const struct option_row rows[] = {
        {"model", 'm', "NAME", "The model's name", parse_text, .destination = &facts.model},
        {"engine", 0, "NAME", "The engine's name", parse_text, .destination = &facts.engine},
        {"cpu", 0, "NAME", "The CPU's name", parse_text, .destination = &facts.cpu},
        {"threads", 't', "N", "The thread count, where the text does not show it",
         parse_int, &facts.threads, .least = 1, .most = MAX_THREADS},
        {"source", 0, "KIND", "published (default), or measured for a run of your own",
         parse_choice, &source, .choices = sources, .choice_count = COUNT_OF(sources)},
        {"label", 0, "TEXT", "A name for the record", parse_text, .destination = &recorder.label},
        out_option(&recorder.out),
        json_option(&recorder.json),
        {0},
    };
    // clang-format on
    struct usage usage = {
        "Reads llama-bench's JSON, JSON lines, CSV or Markdown, or the table of llama-sweep-bench or llama-batched-bench. - is standard input.",
        "  moebench import bench.md --cpu 'EPYC 9175F' -t 16 --out results\n"
        "  llama-bench -m model.gguf -o json | moebench import - --source measured --json",
        rows,
        "FILE",
        &paths,
        .least_operands = 1,
        .most_operands = 1};
    if (!options_parse(argc, argv, &usage, error)) return false;
    facts.source = source ? SOURCE_MEASURED : SOURCE_PUBLISHED;

    char *text = file_read_text(*paths.values, error);
    bool is_read =
        text && import_text(recorder_open(&recorder, RECORD_IMPORT, argc, argv), text, facts, error);
    if (text && !is_read) error_prefix(error, *paths.values);
    free(text);
    return is_read && (!recorder.out || recorder_begin(&recorder, error)) &&
           recorder_finish(&recorder, error);
}

#include "results/import/import.h"

#include <stdlib.h>

#include "analysis/names/names.h"
#include "analysis/predict/predict.h"
#include "common/files.h"
#include "harness/cli/cli.h"

static struct model_size catalogue_size(const char *text) {
    struct model_size size = {.parameters = NAN, .weight_bytes = NAN};
    struct model_name name = model_name_read(text);
    struct sized_model sized = {0};
    struct error unknown = {0};
    const char *quant = NULL;
    bool has_quant = *name.quant && quant_read(name.quant, &quant, &unknown);
    if (name.model &&
        sized_model_open(&sized, kept_text("%s:%s", name.model, has_quant ? quant : usual_quant(name.model)),
                         0, 0, &unknown))
        size = (struct model_size){(double)model_stats(sized.model).parameters,
                                   has_quant ? sized.weight_bytes : NAN, sized.has_proxy,
                                   sized.model->hparams.experts_used};
    sized_model_close(&sized);
    return size;
}

bool import_command(int argc, char **argv, struct error *error) {
    static const char *const sources[] = {"published", "measured"};
    struct text_list unread = {0};
    struct import_facts facts = {.size_of = catalogue_size, .unread = &unread};
    struct recorder recorder = {0};
    struct text_list paths = {0};
    int source = 0;
    // clang-format off
    const struct option_row rows[] = {
        {"model", 'm', "NAME", "The model's name, for the rows that can be that model", parse_text, .destination = &facts.model},
        {"engine", 0, "NAME", "The engine's name", parse_text, .destination = &facts.engine},
        {"cpu", 0, "NAME", "The CPU's name", parse_text, .destination = &facts.cpu},
        {"threads", 't', "N", "The thread count, where the text does not show it",
         parse_int, &facts.threads, .least = 1, .most = MAX_THREADS},
        {"kv", 0, "TYPE", "The KV cache's type, where the text does not show it (default f16)",
         parse_text, .destination = &facts.kv},
        {"no-gpu", 0, NULL, "No GPU was used, though the text suggests one", parse_flag, .destination = &facts.had_no_gpu},
        {"source", 0, "KIND", "published (default), or measured for a run of your own",
         parse_choice, &source, .choices = sources, .choice_count = COUNT_OF(sources)},
        {"label", 0, "TEXT", "A name for the record", parse_text, .destination = &recorder.label},
        out_option(&recorder.out),
        json_option(&recorder.json),
        {0},
    };
    // clang-format on
    struct usage usage = {
        "Reads the results of llama-bench, llama-sweep-bench and llama-batched-bench, the timings of llama.cpp and Ollama, and the serving benchmarks of vLLM and SGLang. - is standard input.",
        "  moebench import bench.md --cpu 'EPYC 9175F' -t 16 --out results\n"
        "  llama-bench -m model.gguf -o json | moebench import - --source measured --json",
        rows,
        "FILE",
        &paths,
        .least_operands = 1,
        .most_operands = 1};
    if (!options_parse(argc, argv, &usage, error)) return false;
    facts.source = source ? SOURCE_MEASURED : SOURCE_PUBLISHED;
    enum engine_kind base = 0;
    if (facts.engine && engine_built_on(facts.engine, &base, &(struct error){0}))
        facts.engine_base = engine_kind_names[base];
    if (facts.kv &&
        !text_match(facts.kv = text_lower(facts.kv), "^((b?f16|f32|fp8|i?q[4-8]_(0|1|nl|kv))(/|$)){1,2}$"))
        return FAIL(error, STATUS_BAD_INPUT, "--kv: '%s' is no KV type; write it like f16, q8_0 or q8_0/q4_0",
                    facts.kv);

    char *text = file_read_text(*paths.values, error);
    bool is_read =
        text && import_text(recorder_open(&recorder, RECORD_IMPORT, argc, argv), text, facts, error);
    if (text && !is_read) error_prefix(error, *paths.values);
    free(text);
    if (is_read)
        FOR_EACH (message, unread) fprintf(stderr, "%s: %s.\n", *paths.values, *message);
    return is_read && (!recorder.out || recorder_begin(&recorder, error)) &&
           recorder_finish(&recorder, error);
}

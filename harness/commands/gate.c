#include "harness/gate/gate.h"

#include "harness/microbench/microbench.h"

enum { MAX_SECONDS = 86400, BISECT_SKIP = 125 };
static const double RESOLUTION_OVER_MARGIN = 2; // percentage points

struct gate_command_options {
    struct gate_options gate;
    struct ci_files files;
    struct recorder recorder;
    bool bisects;
};

static bool read_options(int argc, char **argv, struct gate_command_options *options, struct error *error) {
    struct gate_options *gate = &options->gate;
    *gate = (struct gate_options){.margin_percent = 1, .resolution_percent = -1};
    // clang-format off
    const struct option_row rows[] = {
        {"base", 0, "BINARY", "The build to compare with: a moebench or a llama-bench", parse_text, &gate->programs[BASE], .required = true},
        {"head", 0, "BINARY", "The build under test, of the same kind", parse_text, &gate->programs[HEAD], .required = true},
        {"base-flags", 0, "FLAGS", "More flags for the base's llama-bench", parse_text, .destination = &gate->flags[BASE]},
        {"head-flags", 0, "FLAGS", "More flags for the head's llama-bench", parse_text, .destination = &gate->flags[HEAD]},
        {"all", 0, NULL, "Every case of `moebench kernels`, not the default twenty", parse_flag, .destination = &gate->takes_all},
        cases_option(&gate->patterns),
        {"budget", 0, "SECONDS", "Stop after this long (default 55; 300 for llama-bench; 900 with --all)", parse_real, &gate->budget_seconds, .least = 1, .most = MAX_SECONDS},
        {"margin", 0, "PERCENT", "A change counts only beyond this (default 1)", parse_real, &gate->margin_percent, .most = 100},
        {"resolution", 0, "PERCENT", "The slowdown that `same` rules out (default: the margin and 2 more)", parse_real, &gate->resolution_percent, .most = 1000},
        {"model-resolution", 0, "PERCENT", "The same for whole-model cases (default: twice that, but not for llama-bench)", parse_real, &gate->model_resolution_percent, .most = 1000},
        {"model", 'm', "MODEL", "For the whole-model cases (default: 4 layers of granite-3.1-1b-a400m:q4_k_m)", parse_model, .destination = &gate->model},
        layers_option(&gate->layers),
        {"threads", 't', "N", "For the whole-model cases (default: one for each core, up to 8)", parse_int, &gate->threads, .least = 1, .most = MAX_THREADS},
        {"depth", 'd', "LIST", "For a llama-bench: tokens already in the context (default 0)", parse_int_list, &gate->lists.depths, .most = MAX_TOKENS, .aliases = {"n-depth"}},
        {"n-prompt", 'p', "LIST", "For a llama-bench: tokens to prefill, or 0 for none (default 256; 512 with -d)", parse_int_list, &gate->lists.prompt_tokens, .most = MAX_TOKENS},
        {"n-gen", 'n', "LIST", "For a llama-bench: tokens to decode, or 0 for none (default 32)", parse_int_list, &gate->lists.new_tokens, .most = MAX_TOKENS},
        {"parallel", 0, "LIST", "For a llama-bench: sequences decoded together (default 1)", parse_int_list, &gate->lists.parallel, .least = 1, .most = MAX_SEQUENCES},
        isa_option(&gate->isa),
        {"timeout", 0, "SECONDS", "A build that is silent for this long has hung (default 30; 600 with another model or workload)", parse_real, &gate->timeout_seconds, .least = 1, .most = MAX_SECONDS},
        {"ignore-outputs", 0, NULL, "Let the head's results differ from the base's, for a change that is meant to", parse_flag, .destination = &gate->ignores_outputs},
        {"bisect", 0, NULL, "Exit with 125 where there is no verdict, so that `git bisect run` skips the commit", parse_flag, .destination = &options->bisects},
        {"seed", 0, "N", "For the order of the samples (default: a new one)", parse_int, &gate->seed, .least = 1, .most = INT32_MAX},
        {"label", 0, "TEXT", "A name for the record", parse_text, .destination = &options->recorder.label},
        out_option(&options->recorder.out),
        CI_FILE_OPTION_ROWS(&options->files),
        json_option(&options->recorder.json),
        {0},
    };
    // clang-format on
    struct usage usage = {
        .summary =
            "Runs two builds in interleaved pairs. Exits with 1 if the head is slower, wrong or broken, and with 4 if the machine is too noisy to tell.",
        .examples =
            "  moebench gate --base old/moebench --head build/moebench\n"
            "  moebench gate --base old/moebench --head build/moebench --cases 'attention/*' --markdown gate.md\n"
            "  moebench gate --base old/llama-bench --head new/llama-bench --head-flags '-fa 0'\n"
            "  moebench gate --base old/llama-bench --head new/llama-bench -d 16k -p 0 --budget 1800",
        .rows = rows,
    };
    if (!options_parse(argc, argv, &usage, error)) return false;
    if (gate->resolution_percent < 0)
        gate->resolution_percent = gate->margin_percent + RESOLUTION_OVER_MARGIN;
    for (int side = 0; side < SIDE_COUNT; side++)
        if (gate->flags[side] && !*gate->flags[side]) gate->flags[side] = NULL;
    return percents_check(gate->margin_percent, gate->resolution_percent, error) &&
           (!gate->model_resolution_percent ||
            percents_check(gate->margin_percent, gate->model_resolution_percent, error)) &&
           ci_files_check(&options->files, error);
}

bool gate_command(int argc, char **argv, struct error *error) {
    if (argc == 2 && !strcmp(argv[1], "--worker")) return worker_serve(error);
    struct gate_command_options options = {0};
    if (!read_options(argc, argv, &options, error)) return false;
    struct record *record = recorder_open(&options.recorder, RECORD_GATE, argc, argv);
    bool passed = recorder_begin(&options.recorder, error) && gate_run(&options.gate, record, error) &&
                  cases_deliver(&options.recorder, &options.files, error);
    if (!passed && options.bisects && error->status != STATUS_FAILED) error->status = (int)BISECT_SKIP;
    return passed;
}

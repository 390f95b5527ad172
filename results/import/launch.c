// What a command, its log and the words around them say of the results that follow. None of it outlasts those
// results, except the doubt that a GPU or another KV type leaves on a later table that shows neither.
#include "results/import/internal.h"

static void set_text(json_t *columns, const char *name, const char *text) {
    if (text) json_object_set_new(columns, name, json_string(text));
}

static void set_true(json_t *columns, const char *name) { json_object_set_new(columns, name, json_true()); }

static const char *text_of(const json_t *columns, const char *name) {
    return json_string_value(json_object_get(columns, name));
}

void launch_forget(struct paste *paste) {
    struct launch *launch = &paste->launch;
    json_object_clear(launch->command);
    json_object_clear(launch->log);
    *launch = (struct launch){launch->command, launch->log, .follows_gpu_talk = launch->follows_gpu_talk,
                              .follows_kv_talk = launch->follows_kv_talk,
                              .gpu_talk_quoting = launch->gpu_talk_quoting};
    paste->requests.count = 0;
    paste->run++;
}

// ---- Commands

// clang-format off
static const char *const flags[][3] = {
    {"-m", "--model", "model_filename"}, {"-hf", "--hf-repo", "model_filename"}, {"-t", "--threads", "n_threads"},
    {"-tb", "--threads-batch", "n_threads_batch"}, {"-ctk", "--cache-type-k", "type_k"},
    {"-ctv", "--cache-type-v", "type_v"}, {"-ngl", "--n-gpu-layers", "n_gpu_layers"},
    {"-ngl", "--gpu-layers", "n_gpu_layers"}, {"-ser", "--smart-expert-reduction", "ser"},
    {"-mla", "--mla-use", "mla"}, {"-dev", "--device", "devices"}};
// clang-format on

// A shell's variable, or llama-bench's list of values, does not say what one row had.
static const char *flag_value(const char *column, const char *word) {
    if (!strncmp(column, "type_", strlen("type_"))) return text_match(word, "^[a-z0-9_]+$") ? word : IN_DOUBT;
    if (text_equals(column, "n_gpu_layers")) return text_match(word, "^(-?[0-9]{1,6})$") ? word : "999";
    if (!strncmp(column, "n_", strlen("n_"))) return text_match(word, "^[0-9]{1,6}$");
    if (!text_equals(column, "model_filename")) return word;
    return text_match(word, "[$%,][^/\\]*$|^\\.*$") ? NULL : word;
}

static json_t *command_columns(const char *command) {
    json_t *columns = json_pack("{ssss}", "type_k", "f16", "type_v", "");
    char *rest = kept_text("%s", strstr(command, text_match(command, "(llama-[a-z-]+(\\.exe)?\"? +-)")));
    const char *previous = "";
    int models = 0;
    for (const char *word; (word = strtok_r(rest, " \t\"'`=", &rest)); previous = word)
        for (int index = 0; index < COUNT_OF(flags); index++) {
            const char *column = flags[index][2];
            if (!text_equals(previous, flags[index][0]) && !text_equals(previous, flags[index][1])) continue;
            set_text(columns, column, flag_value(column, word));
            models += text_equals(column, "model_filename");
        }
    if (models > 1) json_object_del(columns, "model_filename");
    set_text(columns, "expert_override", text_match(command, "expert_used_count=int:([0-9]+)"));
    if (text_match(command, "ik_llama[^ ]*/llama-| -(fmoe|rtr|mla|amb|ser)\\b| --run-time-repack"))
        set_text(columns, "engine", IK);
    if (text_match(command, "=(CUDA|ROCm|Vulkan|SYCL)[0-9]")) set_true(columns, "has_gpu_buffer");
    if (text_match(command, "CUDA_VISIBLE_DEVICES=(\"\"|''|\"?-1\"?)? "))
        set_true(columns, "has_no_gpu");
    else if (text_match(command, "(CUDA|HIP)_VISIBLE_DEVICES="))
        set_true(columns, "has_gpu_device");
    if (text_match(command, " (-md|--model-draft|--spec-type) ")) set_true(columns, "is_speculative");
    return columns;
}

// Of two commands with no result between them, either may be the one that the next table is of.
static void keep_agreement(json_t *columns, json_t *earlier) {
    static const char *const dropped[] = {"model_filename", "n_threads", "n_threads_batch", "engine",
                                          "has_no_gpu"};
    for (int index = 0; index < COUNT_OF(dropped); index++)
        if (!json_equal(json_object_get(columns, dropped[index]), json_object_get(earlier, dropped[index]))) {
            json_object_del(columns, dropped[index]);
            json_object_del(earlier, dropped[index]);
        }
    if (!text_equals(text_of(columns, "type_k"), text_of(earlier, "type_k")) ||
        !text_equals(text_of(columns, "type_v"), text_of(earlier, "type_v")))
        set_text(columns, "type_k", IN_DOUBT);
    if (number_in(text_of(earlier, "n_gpu_layers")) > 0) json_object_del(columns, "n_gpu_layers");
    json_object_update_missing(columns, earlier);
}

static void finish_command(struct paste *paste) {
    struct launch *launch = &paste->launch;
    const char *command = launch->typed;
    launch->typed = NULL;
    // One that names no model is only being talked about.
    if (!command || !text_match(command, " (-m|--model|-hf|--hf-repo)[ =]") ||
        !text_match(command, "llama-[a-z-]+(\\.exe)?\"? +-"))
        return;
    enum printer tool = text_match(command, "llama-bench(\\.exe)?\"? ")                     ? BY_LLAMA_BENCH
                        : text_match(command, "llama-(sweep|batched)-bench(\\.exe)?\"? ")   ? BY_SWEEP
                        : text_match(command, "llama-(server|cli|completion)(\\.exe)?\"? ") ? BY_SERVER
                                                                                            : BY_OTHER_TOOL;
    json_t *columns = command_columns(command);
    if (launch->command_tool == tool && !launch->has_results &&
        !json_object_get(launch->log, "model_filename"))
        keep_agreement(columns, launch->command);
    launch_forget(paste);
    json_object_update_new(launch->command, columns);
    launch->command_tool = tool;
}

// Returns whether the line is part of a command.
static bool read_command(struct paste *paste, const char *line) {
    enum { LONGEST_COMMAND = 16000 };
    struct launch *launch = &paste->launch;
    bool goes_on = launch->typed && strlen(launch->typed) < LONGEST_COMMAND &&
                   (launch->is_continued || text_match(line, "^#? ?--?[a-z]"));
    if (goes_on && *line == '#') return true;
    if (!goes_on) {
        finish_command(paste);
        if (!(strstr(line, "llama-") && text_match(line, "llama-[a-z-]+(\\.exe)?\"?( +(-|[\\^`]$)|$)")) &&
            !(strstr(line, "VISIBLE_DEVICES=") && text_match(line, "\\\\$")))
            return false;
    }
    launch->is_continued = text_match(line, "(\\\\| [`^])$");
    launch->typed =
        kept_text("%s %.*s ", goes_on ? launch->typed : "", (int)strlen(line) - launch->is_continued, line);
    return true;
}

// ---- Logs

#define SEEN "true"
#define GPU_BACKEND "(CUDA|ROCm|Vulkan|SYCL|Metal|MTL|OpenCL|CANN|MUSA)"

// A line that holds `mark` and matches `pattern` sets `column` to `value`, or else to the pattern's group.
static const struct log_rule {
    const char *mark, *pattern, *column, *value;
} log_rules[] = {
    // clang-format off
    {"build", "build[ :=]+[0-9]+ \\(([0-9a-f]{7,})\\)", "build_commit", NULL},
    {"build info", "commit=\"([0-9a-f]{7,})\"", "build_commit", NULL},
    {"loaded meta data", " tensors from (.*\\.gguf)", "model_filename", NULL},
    {"model params", "model params *= ([0-9.,]+ [MBT])", "params", NULL},
    {" size ", ": [modelfi]{4,5} size *= ([0-9.,]+ [MGT]iB)", "size", NULL},
    {"n_kv_max", "n_kv_max = ([0-9]+)", "n_kv_max", NULL},
    {"n_threads", "\\bn_threads ?= ?([0-9]{1,6})[ ,]", "n_threads", NULL},
    {"n_kv_max", "\\bn_threads = ([0-9]{1,6})$", "n_threads", NULL},
    {"n_threads_batch", "n_threads_batch ?= ?([0-9]{1,6})\\b", "n_threads_batch", NULL},
    {"n_gpu_layers", "n_gpu_layers = (-?[0-9]{1,6})\\b", "n_gpu_layers", NULL},
    {"K (", " K \\(([a-z0-9_]+)\\):", "type_k", NULL},
    {"V (", "[ K]V \\(([a-z0-9_]+)\\):", "type_v", NULL},
    {"c^KV (", "c\\^KV \\(([a-z0-9_]+)\\):", "type_k", NULL},
    {"c^KV (", "c\\^KV \\(([a-z0-9_]+)\\):", "type_v", NULL},
    {"ser ", ": ser += (-?[0-9]+, [0-9.]+)", "ser", NULL},
    {"-ser ", "-ser ([0-9]+,[0-9.]*[0-9])", "ser", NULL},
    {"verride", "override.*expert_used_count'? *= *[int:]*([0-9]+)", "expert_override", NULL},
    {"offloaded", "offloaded ([0-9]{1,6})/[0-9]+ layers", "offloaded_layers", NULL},
    {"buffer size", "\\b" GPU_BACKEND "[0-9]*(_Mapped|_Split)? +(model |KV )?buffer size", "has_gpu_buffer", SEEN},
    {"buffer size", "\\bCPU[a-z_]* +(model |KV |compute )?buffer size", "has_cpu_buffer", SEEN},
    {"compute buffer", "\\b" GPU_BACKEND "[0-9]* +compute buffer", "has_gpu_device", SEEN},
    {"ound ", "found [1-9][0-9]* (CUDA|ROCm|Vulkan|SYCL|MUSA) devices|ggml_metal.*found device", "has_gpu_device", SEEN},
    {"using device", "using device (CUDA|ROCm|Vulkan|SYCL|Metal|MTL)", "has_gpu_device", SEEN},
    {"% GPU", "[0-9]% GPU", "has_gpu_buffer", SEEN},
    {"% CPU/GPU", "[0-9]% CPU/GPU", "has_gpu_buffer", SEEN},
    {"detected platform", "detected platform (cuda|rocm|xpu)", "has_gpu_buffer", SEEN},
    {"detected platform", "detected platform cpu", "has_no_gpu", SEEN},
    {"100% CPU", "100% CPU {2}", "has_no_gpu", SEEN},
    {"GPU", "not compiled with GPU offload|no usable GPU found", "has_no_gpu", SEEN},
    {"failed to init", "failed to initialize (CUDA|ROCm)", "has_no_gpu", SEEN},
    {": ", ": (mla_attn|fused_moe|attn_max_b) +=", "engine", IK},
    {"= Repacked", "= Repacked [0-9]+ tensors", "engine", IK},
    {"print_info: ", "^[^a-z]*(I )?print_info: ", "engine", MAINLINE},
    {"llama_context: ", "^[^a-z]*(I )?llama_context: ", "engine", MAINLINE},
    // clang-format on
};

static void apply_rule(struct paste *paste, const struct log_rule *rule, const char *found) {
    static const char *const once_a_launch[] = {"build_commit", "model_filename", "n_kv_max"};
    struct launch *launch = &paste->launch;
    if (name_index(rule->column, once_a_launch, COUNT_OF(once_a_launch)) >= 0 &&
        (launch->has_results || json_object_get(launch->log, rule->column)))
        launch_forget(paste);
    if (text_equals(rule->value, SEEN))
        set_true(launch->log, rule->column);
    else
        set_text(launch->log, rule->column, rule->value ? rule->value : found);
}

static void read_log(struct paste *paste, const char *line) {
    struct launch *launch = &paste->launch;
    if (strstr(line, "loading draft model")) {
        set_true(launch->log, "is_speculative");
        launch->is_loading_draft = true;
    }
    if (launch->is_loading_draft) return;
    const char *ollama_model =
        strstr(line, "ollama run") ? text_match(line, "ollama run +([a-z0-9][^ `\"]*)") : NULL;
    if (!ollama_model && strstr(line, "ollama run"))
        ollama_model = text_match(line, "ollama run +--verbose +([^ `\"]+)");
    if (ollama_model) {
        launch_forget(paste);
        set_text(launch->command, "model_filename", ollama_model);
        launch->command_tool = BY_SERVER;
    }
    for (const struct log_rule *rule = log_rules; rule < log_rules + COUNT_OF(log_rules); rule++) {
        const char *found = strstr(line, rule->mark) ? text_match(line, rule->pattern) : NULL;
        if (found) apply_rule(paste, rule, found);
    }
    if (strstr(line, "n_kv_max = ")) launch->log_tool = BY_SWEEP;
    if (strstr(line, "server") && text_match(line, "server (is )?listening")) launch->log_tool = BY_SERVER;
    if (strstr(line, "perplexity: ") || strstr(line, "Final estimate") || strstr(line, "compute_imatrix: "))
        launch->log_tool = BY_OTHER_TOOL;
}

static int quoting(const struct paste *paste) {
    return paste->line <= paste->quoting.count ? paste->quoting.values[paste->line - 1] : 0;
}

static void note_gpu_talk(struct paste *paste) {
    struct launch *launch = &paste->launch;
    launch->gpu_talk_quoting =
        launch->follows_gpu_talk ? MIN(launch->gpu_talk_quoting, quoting(paste)) : quoting(paste);
    launch->follows_gpu_talk = true;
}

// Words prove nothing, but they put the defaults in doubt. The latest ones count.
static void read_talk(struct paste *paste, const char *line) {
    struct launch *launch = &paste->launch;
    bool speaks_of_gpu =
        (names_gpu(line) || strstr(line, "offload")) && !text_match(line, "offload(ing|ed) 0|n_gpu_layers");
    if (text_match(line,
                   "cpu[- ]only|only (the |on )?cpu|(no|without( an?y?| the)?) (gpu|cuda)|(gpu|cuda)=off") ||
        (!speaks_of_gpu && text_match(line, "\\bon (an?|my) [^,;:]{0,30}\\bcpu\\b")))
        launch->follows_gpu_talk = false;
    else if (speaks_of_gpu)
        note_gpu_talk(paste);
    if (text_match(line, "same (command|settings|flags)")) launch->follows_kv_talk = true;
    if (text_match(
            line,
            "\\bi?q[4-8](_[01]|_kv|_nl)?\\b[^.]{0,24}(cache|\\bkv\\b)|(cache|\\bkv\\b|ctk|\\bK \\()[^.]{0,24}\\bi?q[4-8](_[01]|_kv|_nl)?\\b"))
        launch->follows_kv_talk = !strstr(line, "llama_model_loader") || launch->follows_kv_talk;
}

void launch_read_line(struct paste *paste, const char *line) {
    if (!*line && !paste->launch.typed) return;
    if (!read_command(paste, line)) {
        if (paste->launch.has_results && !strncmp(line, "```", 3)) launch_forget(paste);
        read_log(paste, line);
    }
    read_talk(paste, line);
}

bool launch_is_new(struct paste *paste) {
    finish_command(paste);
    return paste->launch.command_tool || paste->launch.log_tool;
}

json_t *launch_columns(struct paste *paste, enum printer tool) {
    finish_command(paste);
    struct launch *launch = &paste->launch;
    json_t *columns = json_object();
    enum printer logger = launch->log_tool ? launch->log_tool : launch->command_tool;
    if (launch->command_tool == tool && logger == tool) json_object_update(columns, launch->command);
    if (!logger || logger == tool) json_object_update(columns, launch->log);
    json_object_del(columns, "n_kv_max");
    if (launch->follows_gpu_talk && launch->gpu_talk_quoting <= quoting(paste))
        set_true(columns, "follows_gpu_talk");
    if (launch->follows_kv_talk) set_true(columns, "follows_kv_talk");
    if (json_object_get(columns, "ser") && number_in(text_match(text_of(columns, "ser"), "^-?[0-9]+")) < 0)
        json_object_del(columns, "ser");
    if (number_in(text_of(columns, "n_gpu_layers")) > 0 && !json_object_get(columns, "has_cpu_buffer"))
        note_gpu_talk(paste);
    launch->has_results = true;
    return columns;
}

// The timings of requests: llama.cpp's lines, Ollama's statistics, and the serving benchmarks of vLLM and
// SGLang. Each phase becomes a row.
#include "results/import/internal.h"

static const char *const TRY_CLAIMS = "`moebench claims` judges a speed without them";

struct timing {
    enum phase phase;
    double tokens, depth, speed;
    const char *unusable;
};

// `more` holds further columns, or is NULL.
static bool add_timing(struct paste *paste, struct timing timing, json_t *more) {
    json_t *columns = more ? json_copy(more) : json_object(), *inherited = launch_columns(paste, BY_SERVER);
    bool is_prefill = timing.phase == PHASE_PREFILL;
    json_object_set_new(columns, "n_prompt", json_real(is_prefill ? timing.tokens : 0));
    json_object_set_new(columns, "n_gen", json_real(is_prefill ? 0 : timing.tokens));
    json_object_set_new(columns, "n_depth", json_real(timing.depth));
    json_object_set_new(columns, "avg_ts", json_real(timing.speed));
    if (timing.unusable) json_object_set_new(columns, "unusable", json_string(timing.unusable));
    bool is_added = paste_add_row(paste, ROW_REQUEST, columns, inherited);
    json_decref(inherited);
    return is_added;
}

// ---- llama-cli and llama-server

static struct logged_request *request_of(struct paste *paste, double task) {
    enum { MOST_KEPT = 4096 };
    FOR_EACH (request, paste->requests) {
        if (request->task != task) continue;
        paste->request = (int)(request - paste->requests.values);
        return request;
    }
    if (paste->requests.count == MOST_KEPT) paste->requests.count = 0;
    paste->request = paste->requests.count;
    return LIST_ADD(paste->requests, {.task = task, .prefill_row = -1, .decode_row = -1});
}

// The timings count only the tokens that were not cached. Other lines, before or after, give the rest.
static void set_depths(struct paste *paste, const struct logged_request *request) {
    double cached = request->cached;
    if (request->whole_prompt > 0) cached = request->whole_prompt - request->prompt;
    // The last token that is sampled never enters the context.
    else if (!request->knows_cached && request->final_context > 0 && request->generated > 0)
        cached = request->final_context - (request->generated - 1) - request->prompt;
    if (cached < 2) cached = 0;
    if (request->prefill_row >= 0) paste->rows.values[request->prefill_row].n_depth = cached;
    if (request->decode_row >= 0) paste->rows.values[request->decode_row].n_depth = cached + request->prompt;
}

static void read_slot_line(struct paste *paste, const char *line) {
    double task = number_in(text_match(line, "[|_ ]task[ =]([0-9]+)"));
    if (isnan(task)) return;
    struct logged_request *request = request_of(paste, task);
    double first = number_in(text_match(line, "kv cache rm .*[=[]([0-9]+)"));
    if (!request->knows_cached && first >= 0) request->cached = first, request->knows_cached = true;
    request->whole_prompt =
        fmax(request->whole_prompt, number_in(text_match(line, "new prompt.*_tokens = ([0-9]+)")));
    if (text_match(line, "stop processing|slot released"))
        request->final_context = fmax(0, number_in(text_match(line, "[: ] ?n_[pastoken]{4,6} ?= ?([0-9]+)")));
    set_depths(paste, request);
}

// llama.cpp's tools all end with these lines, but only those of one request are a speed at one depth.
static bool are_totals_of_another_tool(const struct paste *paste, const char *line) {
    const struct launch *launch = &paste->launch;
    enum printer tool = launch->log_tool ? launch->log_tool : launch->command_tool;
    bool follows_table = paste->rows.count && paste->rows.values[paste->rows.count - 1].form != ROW_REQUEST &&
                         !json_object_get(launch->log, "model_filename");
    return text_match(line, "llama_(print_timings|perf)") && (tool ? tool != BY_SERVER : follows_table);
}

static bool read_eval_time(struct paste *paste, const char *line) {
    double milliseconds = number_in(text_match(line, "eval time *= *([0-9.,]+) ms"));
    double tokens = number_in(text_match(line, "eval time[^/]*/ *([0-9]+) (tokens|runs)"));
    if (isnan(milliseconds + tokens)) return true;
    if (are_totals_of_another_tool(paste, line)) return true;
    double speed = number_in(text_match(line, "([0-9.,]*[0-9]) tokens per second"));
    if (isnan(speed)) speed = 1000 * tokens / milliseconds;
    bool is_prefill = strstr(line, "prompt eval"), is_timed = tokens > 1 && milliseconds > 0;

    struct logged_request *request = paste->requests.count ? &paste->requests.values[paste->request] : NULL;
    if (!request || request->generated > 0 || (is_prefill && request->prompt > 0)) {
        // With no task to join them, two requests may be of any two programs.
        if (request) launch_forget(paste);
        request = request_of(paste, NAN);
    }
    *(is_prefill ? &request->prompt : &request->generated) = tokens;
    if (!is_timed) return true;
    *(is_prefill ? &request->prefill_row : &request->decode_row) = paste->rows.count;
    const char *unusable =
        is_prefill || request->prompt > 0 ? NULL : "without the prompt's line, its depth is unknown";
    if (!add_timing(paste,
                    (struct timing){is_prefill ? PHASE_PREFILL : PHASE_DECODE, tokens, 0, speed, unusable},
                    NULL))
        return false;
    set_depths(paste, request);
    return true;
}

static double figure(const json_t *object, const char *name) {
    const json_t *value = json_object_get(object, name);
    return json_is_number(value) ? json_number_value(value) : number_in(json_string_value(value));
}

// The "timings" of a reply of llama-server.
static bool add_reply(struct paste *paste, const json_t *timings) {
    double cached = fmax(figure(timings, "cache_n"), 0), prompt = figure(timings, "prompt_n");
    struct timing prefill = {PHASE_PREFILL, prompt, cached, figure(timings, "prompt_per_second"), NULL};
    struct timing decode = {PHASE_DECODE, figure(timings, "predicted_n"), cached + prompt,
                            figure(timings, "predicted_per_second"), NULL};
    if (figure(timings, "draft_n") > 0) json_object_set_new(paste->launch.log, "is_speculative", json_true());
    return (!(prefill.tokens > 1) || add_timing(paste, prefill, NULL)) &&
           (!(decode.tokens > 1) || add_timing(paste, decode, NULL));
}

// ---- Ollama

// Go's durations, such as "1m2.5s" and "119.8ms".
static double nanoseconds_in(const char *text) {
    static const char *const units[] = {"h", "m", "s", "ms", "\u00b5s", "us", "ns"};
    static const double sizes[] = {3600e9, 60e9, 1e9, 1e6, 1e3, 1e3, 1};
    double sum = 0;
    for (const char *count; (count = text_match(text, "^[0-9.]+"));) {
        const char *unit = text_match(text += strlen(count), "^[^0-9 ]+");
        int index = unit ? name_index(unit, units, COUNT_OF(units)) : -1;
        if (index < 0) return NAN;
        sum += number_in(count) * sizes[index];
        text += strlen(unit);
    }
    return sum;
}

// The prompt's count includes cached tokens, and its duration does not. Older versions do not say how many
// there were, so their prefill is sound only where the model had just been loaded.
static bool add_ollama(struct paste *paste, const json_t *summary) {
    static const double LEAST_LOAD_NANOSECONDS = 1e9;
    double prompt = figure(summary, "prompt_eval_count"),
           cached = figure(summary, "prompt_eval_cached_count");
    bool is_known = cached >= 0 || paste->reports_cached_tokens ||
                    figure(summary, "load_duration") >= LEAST_LOAD_NANOSECONDS;
    cached = fmax(cached, 0);
    struct timing prefill = {
        PHASE_PREFILL, prompt - cached, cached,
        1e9 * (prompt - cached) / figure(summary, "prompt_eval_duration"),
        is_known
            ? NULL
            : "Ollama may have counted cached prompt tokens; run `ollama stop`, then give the prompt on the command line"};
    double generated = figure(summary, "eval_count");
    struct timing decode = {PHASE_DECODE, generated, fmax(prompt, 0),
                            1e9 * generated / figure(summary, "eval_duration"),
                            prompt >= 0 ? NULL : "without the prompt's count, its depth is unknown"};
    bool has_prefill = prefill.tokens > 1 && isfinite(prefill.speed),
         has_decode = generated > 1 && isfinite(decode.speed);
    if (!has_prefill && !has_decode)
        text_list_add(&paste->unread, "line %d: Ollama's counts of tokens or its durations are missing. %s",
                      paste->line, TRY_CLAIMS);
    json_t *more = json_pack("{ssss*}", "engine", "ollama", "model_filename",
                             json_string_value(json_object_get(summary, "model")));
    bool is_added = (!has_prefill || add_timing(paste, prefill, more)) &&
                    (!has_decode || add_timing(paste, decode, more));
    json_decref(more);
    return is_added;
}

// ---- Serving benchmarks

// The client names the protocol that it spoke, which other servers speak too.
static json_t *serving_columns(const json_t *summary) {
    const json_t *server = json_object_get(summary, "server_info");
    const char *backend = json_string_value(json_object_get(summary, "backend"));
    const char *model = json_string_value(json_object_get(summary, "model_id"));
    const char *kv = json_string_value(json_object_get(server, "kv_cache_dtype"));
    const char *device = json_string_value(json_object_get(server, "device"));
    if (!model) model = json_string_value(json_object_get(server, "model_path"));
    if (text_equals(kv, "auto")) kv = NULL;
    return json_pack("{ssss*ss*ss*sbsb}", "likely_engine",
                     backend && strstr(backend, "sglang") ? "sglang" : "vllm", "model_filename", model,
                     "type_k", kv, "type_v", kv, "has_gpu_buffer", device && !text_equals(device, "cpu"),
                     "is_speculative", figure(summary, "accept_length") > 1);
}

// The limit on requests in flight, unless Little's law shows that it was far from reached.
static double requests_in_flight(const json_t *summary, double latency_ms) {
    double requests = figure(summary, "completed"),
           limit = fmin(figure(summary, "max_concurrency"), requests);
    double mean = requests * latency_ms / 1000 / figure(summary, "duration");
    return mean < 0.7 * limit ? fmax(1, ceil(mean - 0.05)) : limit;
}

static bool add_serving(struct paste *paste, const json_t *summary) {
    double requests = figure(summary, "completed"), ttft = figure(summary, "mean_ttft_ms"),
           tpot = figure(summary, "mean_tpot_ms");
    double prompt = figure(summary, "total_input_tokens") / requests,
           generated = figure(summary, "total_output_tokens") / requests;
    // SGLang's client can assume the length that it asked for, where the reply stopped early.
    double counted = figure(summary, "total_output_tokens_retokenized") / requests;
    if (isnan(tpot)) tpot = (figure(summary, "mean_e2e_latency_ms") - ttft) / (generated - 1);
    if (isnan(tpot)) tpot = figure(summary, "mean_itl_ms");
    if (!isfinite(prompt + generated) || prompt < 1 || generated < 1 || !(ttft > 0)) {
        text_list_add(
            &paste->unread,
            "line %d: the serving benchmark lacks its successful requests, its total input and generated tokens or its mean TTFT. "
            "`moebench claims --ttft --tpot` judges latencies without them",
            paste->line);
        return true;
    }
    double parallel = requests_in_flight(summary, ttft + fmax(tpot, 0) * (generated - 1));
    struct timing prefill = {
        PHASE_PREFILL, round(prompt), 0, 1000 * prompt / ttft,
        parallel > 1 ? "with several requests in flight, the time to the first token includes waiting"
                     : NULL};
    struct timing decode = {
        PHASE_DECODE, round(generated), round(prompt),
        parallel > 1 ? figure(summary, "output_throughput") : 1000 / tpot,
        counted < 0.8 * generated ? "the replies held fewer tokens than the benchmark counted" : NULL};
    json_t *more = serving_columns(summary);
    json_object_set_new(more, "pl", json_real(parallel));
    bool is_added = add_timing(paste, prefill, more);
    if (parallel > 1 && tpot > 0) json_object_set_new(more, "tok_s_per_sequence", json_real(1000 / tpot));
    if (generated > 1 && isfinite(decode.speed)) is_added = is_added && add_timing(paste, decode, more);
    json_decref(more);
    paste->run++;
    return is_added;
}

// ---- Summaries, as text or as JSON

bool timings_read_object(struct paste *paste, json_t *object) {
    if (json_object_get(object, "timings")) object = json_object_get(object, "timings");
    if (json_object_get(object, "predicted_ms")) return add_reply(paste, object);
    if (json_object_get(object, "output_throughput") || json_object_get(object, "mean_ttft_ms"))
        return add_serving(paste, object);
    return !(json_object_get(object, "eval_duration") || json_object_get(object, "eval_rate")) ||
           add_ollama(paste, object);
}

bool timings_finish(struct paste *paste) {
    int line = paste->line;
    paste->line = paste->summary_line;
    bool is_read = timings_read_object(paste, paste->summary);
    paste->line = line;
    json_object_clear(paste->summary);
    return is_read;
}

// clang-format off
static const char *const summary_names[][2] = {
    {"load duration", "load_duration"}, {"prompt eval count", "prompt_eval_count"},
    {"prompt eval cached", "prompt_eval_cached_count"}, {"prompt eval duration", "prompt_eval_duration"},
    {"eval count", "eval_count"}, {"eval duration", "eval_duration"}, {"eval rate", "eval_rate"},
    {"Backend", "backend"}, {"Successful requests", "completed"}, {"Benchmark duration (s)", "duration"},
    {"Maximum request concurrency", "max_concurrency"}, {"Max request concurrency", "max_concurrency"},
    {"Max reqeuest concurrency", "max_concurrency"}, // as SGLang once spelt it
    {"Total input tokens", "total_input_tokens"}, {"Total generated tokens", "total_output_tokens"},
    {"Total generated tokens (retokenized)", "total_output_tokens_retokenized"},
    {"Output token throughput (tok/s)", "output_throughput"}, {"Accept length", "accept_length"},
    {"Acceptance length", "accept_length"}, {"Mean E2E Latency (ms)", "mean_e2e_latency_ms"},
    {"Mean TTFT (ms)", "mean_ttft_ms"}, {"Mean TPOT (ms)", "mean_tpot_ms"}, {"Mean ITL (ms)", "mean_itl_ms"}};
// clang-format on

static bool read_summary_line(struct paste *paste, const char *line) {
    const char *colon = strchr(line, ':');
    for (int index = 0; colon && index < COUNT_OF(summary_names); index++) {
        const char *label = summary_names[index][0], *name = summary_names[index][1];
        if (colon != line + strlen(label) || strncasecmp(line, label, strlen(label)) != 0) continue;
        if (json_object_get(paste->summary, name) && !timings_finish(paste)) return false;
        if (!json_object_size(paste->summary)) paste->summary_line = paste->line;
        const char *value = text_match(colon + 1, "[^ \t]+");
        if (!value) return true;
        json_object_set_new(paste->summary, name,
                            strstr(name, "_duration") ? json_real(nanoseconds_in(value))
                                                      : json_string(value));
        return !text_equals(name, "eval_rate") || timings_finish(paste);
    }
    bool ends_summary = !strncmp(line, "=====", 5) || !strncmp(line, "```", 3);
    return !ends_summary || timings_finish(paste);
}

bool timings_read_line(struct paste *paste, const char *line) {
    if (strstr(line, "task")) read_slot_line(paste, line);
    if (strstr(line, "draft acceptance"))
        for (int index = paste->rows.count - 1; index >= 0 && paste->rows.values[index].run == paste->run &&
                                                !paste->rows.values[index].is_speculative;
             index--)
            paste->rows.values[index].is_speculative = true;
    if (strstr(line, "Generation: ") && text_match(line, "Prompt: [0-9.,]+ t/s"))
        text_list_add(&paste->unread, "line %d: llama-cli's summary has no counts of tokens. %s", paste->line,
                      TRY_CLAIMS);
    return strstr(line, "eval time") ? read_eval_time(paste, line) : read_summary_line(paste, line);
}

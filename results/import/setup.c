// How a row was run, from its columns and its log: on which engine, with which KV type, GPU and experts.
#include "results/import/internal.h"

static const char *setting_text(const struct bench_row *row, const char *name) {
    const struct engine_setting *setting = LIST_NAMED(row->settings, name);
    return setting ? setting->value.text : "";
}

static bool is_on(const struct bench_row *row, const char *name) {
    return text_match(setting_text(row, name), "^(true|[1-9])$");
}

bool names_gpu(const char *text) {
    return text_match(
        text, "\\b(gpus?|cuda[0-9]*|rocm|hip|vulkan|metal|mtl|sycl|opencl|kompute|cann|musa|vram|radeon|"
              "[rg]tx[- ]?[0-9]*|[345]0[6-9]0(ti|s)?|[ahv]100|a6000|mi50)\\b");
}

// People add columns of their own, such as "platform", and put the device in a speed's heading.
static bool has_gpu_entry(const struct bench_row *row) {
    static const char *const switches[] = {"cuda", "vulkan", "metal", "sycl", "kompute", "gpu_blas"};
    FOR_EACH (setting, row->settings) {
        if (name_index(setting->name, switches, COUNT_OF(switches)) >= 0 && is_on(row, setting->name))
            return true;
        if (text_match(setting->name,
                       "^(backends|back-end|platform|devices?|cpu|gpu|system|hardware|case|column)$") &&
            !text_match(setting->value.text, "^[0-9]+$|(no|without) (gpu|cuda)") &&
            names_gpu(setting->value.text))
            return true;
    }
    return *row->gpu_info;
}

// A build without a GPU takes -ngl and prints it all the same, so the count of layers alone only suggests
// one.
enum gpu_share row_gpu_share(const struct bench_row *row) {
    if (row->has_gpu_buffer) return GPU_FOR_ALL;
    if (row->has_no_gpu || text_equals(setting_text(row, "devices"), "none") ||
        (text_match(row->column, "^cpu([- ]only)?$")))
        return GPU_UNUSED;
    double layers = isnan(row->offloaded_layers) ? row->n_gpu_layers : row->offloaded_layers;
    if (row->has_gpu_device || has_gpu_entry(row))
        return layers != 0                                         ? GPU_FOR_ALL
               : is_on(row, "no_op_offload") || is_on(row, "nopo") ? GPU_UNUSED
                                                                   : GPU_FOR_PROMPTS;
    bool has_cpu_backend = *row->backends || *setting_text(row, "cuda") ||
                           text_match(setting_text(row, "platform"), "neon|avx|zen|ryzen|cpu");
    if (has_cpu_backend)
        return *setting_text(row, "rpc_servers") || text_match(setting_text(row, "rpc"), ":") ? GPU_IN_DOUBT
                                                                                              : GPU_UNUSED;
    if (row->has_cpu_buffer && !(row->offloaded_layers > 0 && row->follows_gpu_talk)) return GPU_UNUSED;
    if (layers == 0) return GPU_UNUSED;
    return layers > 0 || row->follows_gpu_talk ? GPU_IN_DOUBT : GPU_NOT_SHOWN;
}

// ik_llama.cpp's "ser 4,1" keeps at least 4 experts, and drops others below a threshold, which 0 turns off.
int row_experts_used(const struct bench_row *row) {
    const char *least = text_match(row->ser, "^([0-9]{1,4})(,|$)");
    if (!least || text_match(row->ser, ", *0[.0]*$"))
        least = text_match(row->expert_override, "^[0-9]{1,4}$");
    return least ? (int)number_in(least) : 0;
}

static const char *engine_named_in(const char *text) {
    if (text_match(text, "\\bik(\\b|_)")) return IK;
    return text_match(text, "llama\\.cpp|mainline|upstream") ? MAINLINE : NULL;
}

const char *row_engine(const struct bench_row *row) {
    static const char *const ik_columns[] = {"repack",    "rtr", "mla_attn", "mla", "fmoe",
                                             "fused_moe", "amb", "ser",      "thp"};
    if (engine_named_in(row->column)) return engine_named_in(row->column);
    if (*row->engine) return engine_named_in(row->engine) ? engine_named_in(row->engine) : row->engine;
    if (row->form == ROW_TEST && (!isnan(row->n_depth) || strstr(row->test, "@ d"))) return MAINLINE;
    FOR_EACH (setting, row->settings)
        if (name_index(setting->name, ik_columns, COUNT_OF(ik_columns)) >= 0) return IK;
    bool has_own_type = text_match(row->model_type, "_r(4|8|16)\\b|\\biq[1-6]_(k[a-z]*|bn|tn)\\b");
    return has_own_type || strstr(row->test, "@pp") ? IK : NULL;
}

static const char *kv_spelling(const char *type) {
    return text_match(type, "^(fp16)?$") ? "f16" : text_lower(type);
}

// MLA keeps one compressed row, of the keys' type.
const char *row_kv(const struct bench_row *row, const char *given) {
    if (text_equals(row->type_k, IN_DOUBT) || text_equals(row->type_v, IN_DOUBT)) return given ? given : "";
    if (!*row->type_k && !*row->type_v) return given ? given : row->follows_kv_talk ? "" : "f16";
    const char *keys = kv_spelling(row->type_k), *values = kv_spelling(row->type_v);
    bool is_mla = is_on(row, "mla") || is_on(row, "mla_attn");
    return is_mla || text_equals(keys, values) ? keys : kept_text("%s/%s", keys, values);
}

// A stand-in gives a rough answer about a model that the engine cannot describe. It holds as many bytes as
// the model and reads as many for a token, in a few plain matrices. Its attention costs next to nothing, and
// it never runs.
#include <math.h>
#include <stdlib.h>

#include "common/text.h"
#include "engine/model/internal.h"

// How a token reads a weight.
enum use { USE_LOOKED_UP, USE_ALWAYS, USE_ROUTED, USE_COUNT };

struct totals {
    int layers, experts, experts_used;
    double parameters[USE_COUNT], bytes[USE_COUNT];
    double bytes_by_type[USE_COUNT][TYPE_COUNT + 1]; // the last is all the types that we do not know
};

static const double MOST_PARAMETERS = 1e14;

static double all_parameters(const struct totals *totals) {
    return totals->parameters[USE_LOOKED_UP] + totals->parameters[USE_ALWAYS] +
           totals->parameters[USE_ROUTED];
}

static double bytes_each(enum tensor_type type) {
    return (double)type_traits[type].block_bytes / type_traits[type].block;
}

// ---- From a GGUF header

static int compare_places(const void *left, const void *right) {
    const struct gguf_tensor *one = left, *other = right;
    if (one->shard != other->shard) return one->shard - other->shard;
    return (one->offset > other->offset) - (one->offset < other->offset);
}

static int count_key(const struct gguf *gguf, const char *key, int limit) {
    struct gguf_string name = gguf_text(gguf_find(gguf, "general.architecture"));
    const struct gguf_value *value = gguf_find(gguf, kept_text("%.*s.%s", (int)name.length, name.text, key));
    double most = 0; // of a key with a value for each layer
    for (uint64_t index = 0; value && value->kind != GGUF_STRING && index < value->count; index++)
        most = fmax(most, gguf_number(value, index));
    return (int)fmin(most, limit);
}

static enum use use_of(const struct gguf *gguf, const struct gguf_tensor *stored, int experts) {
    enum { MOST_MULTIPLIED_ROWS = 1 << 21 }; // n-gram tables have hundreds of millions
    if (text_equals(stored->name, "token_embd.weight"))
        return gguf_find_tensor(gguf, "output.weight") ? USE_LOOKED_UP : USE_ALWAYS;
    if (strstr(stored->name, "_embd") || stored->dimensions[1] > MOST_MULTIPLIED_ROWS) return USE_LOOKED_UP;
    return experts && strstr(stored->name, "_exps") ? USE_ROUTED : USE_ALWAYS;
}

// A tensor of an unknown type ends where the next one starts. The last of a shard is taken to be as dense as
// the one before it, since the file may be a header alone.
static struct totals totals_of_header(const struct gguf *gguf) {
    struct totals totals = {.experts = count_key(gguf, "expert_count", MAX_EXPERTS)};
    totals.layers =
        count_key(gguf, "block_count", MAX_LAYERS) - count_key(gguf, "nextn_predict_layers", MAX_LAYERS);
    totals.experts_used = count_key(gguf, "expert_used_count", totals.experts);
    struct gguf_tensor *tensors = keep_copy(gguf->tensors, gguf->tensor_count * sizeof *tensors);
    qsort(tensors, gguf->tensor_count, sizeof *tensors, compare_places);
    double unknown_bytes_each = 0.5;
    for (const struct gguf_tensor *stored = tensors, *end = stored + gguf->tensor_count; stored < end;
         stored++) {
        const uint64_t *sizes = stored->dimensions;
        double parameters = (double)(sizes[0] * sizes[1] * sizes[2] * sizes[3]);
        enum tensor_type type = stored_type(stored);
        if (type == TYPE_COUNT && parameters && stored + 1 < end && stored[1].shard == stored->shard)
            unknown_bytes_each =
                fmin((double)(stored[1].offset - stored->offset) / parameters, sizeof(double));
        double bytes = parameters * (type == TYPE_COUNT ? unknown_bytes_each : bytes_each(type));
        if (strncmp(stored->name, "blk.", 4) == 0 && strtol(stored->name + 4, NULL, 10) >= totals.layers)
            continue; // of multi-token prediction
        enum use use = use_of(gguf, stored, totals.experts_used);
        totals.parameters[use] += parameters;
        totals.bytes[use] += bytes;
        totals.bytes_by_type[use][type] += bytes;
    }
    return totals;
}

// ---- From total and active parameters

static double count_at(const char **at) {
    double count = number_take(at, UNIT_NONE);
    return count * (**at == 't' || **at == 'T' ? 1e12 : 1e9);
}

// The weights get the types of a catalogue model in that quantisation. Half of the active ones are taken to
// be in routed experts, which is 30% to 70% in the catalogue.
static bool totals_of_name(const char *name, struct totals *totals, struct error *error) {
    enum { USUAL_LAYERS = 48 };
    const char *at = name, *quant = strrchr(name, ':'), *active_at = text_match(name, "^[^:]*-a(.*)");
    double all = count_at(&at), active = active_at ? count_at(&active_at) : all;
    if (!(active >= 1e7 && active <= all && all <= MOST_PARAMETERS))
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s: the active parameters must be from 0.01B to the total, and that at most 100T", name);
    struct model *usual = model_open(
        kept_text("%s%s", active < all ? "qwen3-235b-a22b" : "qwen3-32b", quant ? quant : ""), 0, error);
    if (!usual) return false;
    *totals = totals_of_header(usual->gguf);
    model_close(usual);
    totals->layers = USUAL_LAYERS;
    totals->experts = active < all ? MAX_EXPERTS : 0;
    totals->experts_used = (int)(totals->experts * active / (2 * all - active));
    double routed = (all - active) / (1 - (double)totals->experts_used / MAX_EXPERTS);
    if (totals->experts && !totals->experts_used)
        return FAIL(error, STATUS_BAD_INPUT, "%s: no model has so few of its parameters active", name);
    const double parameters[USE_COUNT] = {[USE_ALWAYS] = all - routed, [USE_ROUTED] = routed};
    for (int use = 0; use < USE_COUNT; use++) {
        totals->bytes[use] *= parameters[use] / fmax(1, totals->parameters[use]);
        totals->parameters[use] = parameters[use];
    }
    return true;
}

// ---- The stand-in

// The type of most of the bytes, or for an unknown one the type of the nearest size.
static enum tensor_type usual_type(const struct totals *totals, enum use use) {
    const double *bytes = totals->bytes_by_type[use], each = totals->bytes[use] / totals->parameters[use];
    enum tensor_type most = 0, nearest = 0;
    for (enum tensor_type type = 0; type < TYPE_COUNT; type++) {
        if (bytes[type] > bytes[most]) most = type;
        if (fabs(bytes_each(type) - each) < fabs(bytes_each(nearest) - each)) nearest = type;
    }
    return bytes[TYPE_COUNT] > bytes[most] ? nearest : most;
}

// One of `shares` equal parts of the weights of that use. It is nearly square, in whole blocks of any type.
static struct tensor matrix_for(const struct totals *totals, enum use use, int shares, int copies) {
    enum { BLOCK = 256 };
    enum tensor_type type = usual_type(totals, use);
    double blocks = totals->bytes[use] / shares / MAX(1, copies) / (BLOCK * bytes_each(type));
    int row_blocks = (int)fmax(1, sqrt(blocks / BLOCK));
    return (struct tensor){
        matrices_of(BLOCK * row_blocks, (int)fmin(round(blocks / row_blocks), INT32_MAX), copies),
        .type = type};
}

static void build(struct model *model, const struct totals *totals, const char *architecture) {
    struct hparams *hparams = &model->hparams;
    bool is_routed = totals->parameters[USE_ROUTED] > 0;
    hparams_free(hparams);
    *hparams = (struct hparams){
        .architecture = KEEP(((struct architecture){.name = architecture})),
        .layers = totals->layers,
        .specs = allocate(totals->layers, sizeof *hparams->specs),
        .experts = is_routed ? totals->experts : 0,
        .experts_used = is_routed ? totals->experts_used : 0,
    };
    model->tensors = reallocate(model->tensors, 1 + totals->layers, sizeof *model->tensors);
    memset(model->tensors, 0, (1 + totals->layers) * sizeof *model->tensors);
    model->ties_embeddings = false;
    model->tensors[0][ROLE_EMBEDDING] = matrix_for(totals, USE_LOOKED_UP, 1, 1);
    hparams->vocabulary = MAX(1, model_tensor(model, ROLE_EMBEDDING, NO_LAYER)->extent.rows);
    for (int layer = 0; layer < totals->layers; layer++) {
        hparams->specs[layer] = (struct layer_spec){
            .heads = 1,
            .states[STATE_KV] = {.heads = 1, .key_size = 32, .value_size = 32, .window = 1},
            .ffn = is_routed ? FFN_MOE : FFN_DENSE,
        };
        model->tensors[layer + 1][ROLE_UP] = matrix_for(totals, USE_ALWAYS, totals->layers, 1);
        model->tensors[layer + 1][ROLE_EXPERT_UP] =
            matrix_for(totals, USE_ROUTED, totals->layers, hparams->experts);
    }
    double routed = totals->parameters[USE_ROUTED], unrouted = all_parameters(totals) - routed;
    model->rough.parameters = (uint64_t)llround(unrouted + routed);
    model->rough.active_parameters =
        (uint64_t)llround(unrouted + routed * hparams->experts_used / MAX(1, hparams->experts));
}

bool is_totals_name(const char *name) {
    return is_catalogue_name(name) && text_match(name, "^[0-9.]+[bt](-a[0-9.]+[bt])?(:|$)");
}

bool stand_in_for_totals(struct model *model, const char *name, struct error *error) {
    struct totals totals;
    if (!totals_of_name(name, &totals, error)) return false;
    build(model, &totals, "unknown");
    model->is_synthetic = true;
    model->rough.reason =
        "only its parameters are known; its config.json or its GGUF file would sharpen this";
    return true;
}

bool stand_in_for_header(struct model *model, const struct error *refusal) {
    struct gguf_string name = gguf_text(gguf_find(model->gguf, "general.architecture"));
    bool is_unsupported = !model->hparams.architecture || model->hparams.is_unknown_variant;
    for (int index = 0; index < model->gguf->tensor_count; index++)
        is_unsupported |= stored_type(&model->gguf->tensors[index]) == TYPE_COUNT;
    if (!is_unsupported || name.length > sizeof model->gguf->tensors->name) return false;
    struct totals totals = totals_of_header(model->gguf);
    if (totals.layers < 1 || totals.bytes[USE_ALWAYS] < 1024 * totals.layers ||
        all_parameters(&totals) > MOST_PARAMETERS)
        return false;
    build(model, &totals, kept_text("%.*s", (int)name.length, name.text));
    model->rough.reason = kept_text(
        "%s; a llama-bench table of the file, read by `import`, would sharpen this", refusal->message);
    return true;
}

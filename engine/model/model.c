#include "engine/model/internal.h"

#include <stdlib.h>
#include <string.h>

#include "common/memory.h"

static bool open_header(struct model *model, const char *name, struct error *error) {
    model->is_synthetic = is_catalogue_name(name);
    if (!model->is_synthetic) return (model->gguf = gguf_open(name, error));
    return catalogue_header(name, 0, &model->header, &model->header_bytes, error) &&
           (model->gguf = gguf_parse(model->header, model->header_bytes, error));
}

static bool cut_short(struct model *model, int layers, struct error *error) {
    int stored = model->hparams.layers;
    if (layers > 0 && model->rough.reason)
        return FAIL(error, STATUS_BAD_INPUT, "--layers cannot cut short a model that is known only roughly");
    if (layers > stored)
        return FAIL(error, STATUS_BAD_INPUT, "--layers %d is more than its %d layers", layers, stored);
    if (layers > 0) model->hparams.layers = layers;
    // `synth --layers` notes how many there were, so that its file is not taken for the whole model.
    double before = model->gguf ? gguf_number_or(model->gguf, FULL_LAYERS_KEY, 0) : 0;
    model->full_layers = before > stored && before < INT16_MAX ? (int)before : stored;
    return true;
}

static bool describe(struct model *model, const char *name, bool may_stand_in, struct error *error) {
    if (is_totals_name(name))
        return may_stand_in
                   ? stand_in_for_totals(model, name, error)
                   : FAIL(
                         error, STATUS_BAD_INPUT,
                         "%s: parameters alone give no model to run; `inspect` and `predict` give a rough answer",
                         name);
    if (!open_header(model, name, error)) return false;
    if (hparams_read(model->gguf, &model->hparams, error) && bind_tensors(model, error)) return true;
    if (may_stand_in && stand_in_for_header(model, error)) return true;
    error_prefix(error, name);
    return false;
}

static struct model *open_model(const char *name, int layers, bool may_stand_in, struct error *error) {
    struct model *model = allocate(1, sizeof *model);
    if (describe(model, name, may_stand_in, error)) {
        if (cut_short(model, layers, error)) {
            model->name = model->hparams.layers < model->full_layers
                              ? format_text("%s (%d of %d layers)", basename(name), model->hparams.layers,
                                            model->full_layers)
                              : format_text("%s", basename(name));
            model->source = format_text("%s", name);
            return model;
        }
        error_prefix(error, name);
    }
    model_close(model);
    return NULL;
}

struct model *model_open(const char *name, int layers, struct error *error) {
    return open_model(name, layers, false, error);
}

struct model *model_open_or_stand_in(const char *name, int layers, struct error *error) {
    return open_model(name, layers, true, error);
}

void model_close(struct model *model) {
    if (!model) return;
    gguf_close(model->gguf);
    hparams_free(&model->hparams);
    free(model->tensors);
    free(model->header);
    free(model->source);
    free(model->name);
    free(model);
}

uint64_t tensor_copy_bytes(const struct tensor *tensor) {
    return stored_bytes(tensor->type, tensor->extent.columns) * tensor->extent.rows;
}

static uint64_t stored_tensor_bytes(const struct gguf_tensor *stored) {
    const uint64_t *sizes = stored->dimensions;
    return stored_bytes(stored_type(stored), sizes[0]) * sizes[1] * sizes[2];
}

bool model_check_complete(const struct model *model, struct error *error) {
    const struct gguf *gguf = model->gguf;
    for (int index = 0; !model->is_synthetic && index < gguf->tensor_count; index++) {
        const struct gguf_tensor *stored = &gguf->tensors[index];
        const struct gguf_shard *shard = &gguf->shards[stored->shard];
        if (stored_type(stored) != TYPE_COUNT && stored->offset + stored_tensor_bytes(stored) > shard->size)
            return FAIL(error, STATUS_BAD_INPUT, "%s: truncated: the file ends before the end of tensor '%s'",
                        shard->path, stored->name);
    }
    return true;
}

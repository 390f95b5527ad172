#include "engine/model/internal.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/memory.h"

struct binder {
    struct model *model;
    bool *used; // [the file's tensors]
    struct error *error;
};

enum tensor_type stored_type(const struct gguf_tensor *stored) {
    int type = 0;
    while (type < TYPE_COUNT && type_traits[type].gguf_id != stored->type_id) type++;
    return type;
}

static const struct gguf_tensor *take(struct binder *binder, struct tensor_name name) {
    const struct gguf_tensor *stored = gguf_find_tensor(binder->model->gguf, name.text);
    if (stored) binder->used[stored - binder->model->gguf->tensors] = true;
    return stored;
}

static bool check_stored(struct binder *binder, const struct gguf_tensor *stored, struct extent extent) {
    const uint64_t *sizes = stored->dimensions;
    enum tensor_type type = stored_type(stored);
    if (type == TYPE_COUNT)
        return FAIL(binder->error, STATUS_BAD_INPUT, "tensor '%s' has the unsupported tensor type %d",
                    stored->name, stored->type_id);
    if (sizes[0] != (uint64_t)extent.columns || sizes[1] != (uint64_t)extent.rows ||
        sizes[2] != (uint64_t)extent.copies || sizes[3] != 1)
        return FAIL(binder->error, STATUS_BAD_INPUT,
                    "tensor '%s' is %" PRIu64 " x %" PRIu64 " x %" PRIu64
                    ", but the metadata implies %d x %d x %d",
                    stored->name, sizes[0], sizes[1], sizes[2] * sizes[3], extent.columns, extent.rows,
                    extent.copies);
    if (extent.columns % type_traits[type].block)
        return FAIL(binder->error, STATUS_BAD_INPUT,
                    "tensor '%s' has rows of %d, which is not whole blocks of %s", stored->name,
                    extent.columns, type_traits[type].name);
    return true;
}

// Older MLA files keep both up-projections in `attn_kv_b`, head by head, and the key's the wrong way round
// for attending in the latent space.
static bool bind_unsplit_latent(struct binder *binder, enum role role, int layer, struct tensor *tensor) {
    const struct hparams *hparams = &binder->model->hparams;
    int key_rows = hparams->key_size - hparams->rope_size;
    const struct gguf_tensor *stored = take(binder, tensor_name("attn_kv_b", layer, "weight"));
    if (!stored || tensor->stored) return true;
    tensor->stored = stored;
    tensor->rows_per_copy = key_rows + hparams->value_size;
    tensor->transposed = role == ROLE_KEY_UP;
    tensor->first_row = tensor->transposed ? 0 : key_rows;
    return check_stored(binder, stored,
                        (struct extent){hparams->kv_rank, hparams->heads * tensor->rows_per_copy, 1});
}

static void find_stored(struct binder *binder, enum role role, int layer, struct tensor *tensor) {
    const struct hparams *hparams = &binder->model->hparams;
    const struct fusion *fusion = role_fusion(role);
    bool fused = fusion && !gguf_find_tensor(binder->model->gguf,
                                             role_name(hparams, fusion->first, layer, "weight").text);
    tensor->rows_per_copy =
        fused ? fused_rows_before(hparams, fusion, (int)fusion->last + 1, layer) : tensor->extent.rows;
    tensor->first_row = fused ? fused_rows_before(hparams, fusion, role, layer) : 0;
    tensor->stored = take(binder, fused ? tensor_name(fusion->stem, layer, "weight")
                                        : role_name(hparams, role, layer, "weight"));
    if (role_is_matrix(role) && role != ROLE_EMBEDDING)
        tensor->bias = take(binder, fused ? tensor_name(fusion->stem, layer, "bias")
                                          : role_name(hparams, role, layer, "bias"));
    if (!tensor->stored && role == ROLE_ROPE_DIVISORS)
        tensor->stored = take(binder, tensor_name("rope_factors_short", layer, "weight"));
}

// Quantised blocks cannot be transposed, so such a matrix is held as bf16.
static struct tensor with_held_type(struct tensor tensor) {
    tensor.type = stored_type(tensor.stored);
    if (tensor.transposed && is_quantised(type_traits[tensor.type])) tensor.type = TYPE_BF16;
    return tensor;
}

static bool bind(struct binder *binder, enum role role, int layer) {
    struct model *model = binder->model;
    struct tensor tensor = {.extent = role_extent(&model->hparams, role, layer)};
    if (!tensor.extent.columns) return true;
    find_stored(binder, role, layer, &tensor);
    int rows = tensor.rows_per_copy, copies = tensor.extent.copies;
    if (tensor.stored &&
        !check_stored(binder, tensor.stored, (struct extent){tensor.extent.columns, rows, copies}))
        return false;
    if ((role == ROLE_KEY_UP || role == ROLE_VALUE_UP) && !bind_unsplit_latent(binder, role, layer, &tensor))
        return false;
    if (!tensor.stored)
        return role_is_optional(&model->hparams, role) ||
               FAIL(binder->error, STATUS_BAD_INPUT, "tensor '%s' is missing",
                    role_name(&model->hparams, role, layer, "weight").text);
    if (tensor.bias && !check_stored(binder, tensor.bias, (struct extent){tensor.rows_per_copy, copies, 1}))
        return false;

    model->tensors[layer + 1][role] = with_held_type(tensor);
    if (role == ROLE_KEY_UP) {
        tensor.transposed = !tensor.transposed;
        tensor.extent = (struct extent){tensor.extent.rows, tensor.extent.columns, copies};
        model->tensors[layer + 1][ROLE_KEY_EXPAND] = with_held_type(tensor);
    }
    return true;
}

// A tensor that we ignored would make the logits and the speed those of another model.
static bool check_all_used(const struct binder *binder) {
    const struct gguf *gguf = binder->model->gguf;
    for (int index = 0; index < gguf->tensor_count; index++) {
        const char *name = gguf->tensors[index].name;
        bool is_draft =
            strncmp(name, "blk.", 4) == 0 && strtol(name + 4, NULL, 10) >= binder->model->hparams.layers;
        if (!binder->used[index] && !is_draft)
            return FAIL(binder->error, STATUS_BAD_INPUT,
                        "tensor '%s' belongs to a variant of %s that is not supported", name,
                        binder->model->hparams.architecture->name);
    }
    return true;
}

bool bind_tensors(struct model *model, struct error *error) {
    struct binder binder = {model, allocate(model->gguf->tensor_count, sizeof(bool)), error};
    model->tensors = allocate(1 + model->hparams.layers, sizeof *model->tensors);
    bool bound = true;
    for (int layer = NO_LAYER; layer < model->hparams.layers; layer++)
        for (int role = 0; bound && role < ROLE_COUNT; role++) bound = bind(&binder, role, layer);
    bound = bound && check_all_used(&binder);
    free(binder.used);

    model->ties_embeddings = !model_tensor(model, ROLE_LM_HEAD, NO_LAYER)->stored;
    if (model->ties_embeddings) model->tensors[0][ROLE_LM_HEAD] = model->tensors[0][ROLE_EMBEDDING];
    return bound;
}

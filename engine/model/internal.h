// What the files of engine/model share.
#pragma once

#include <jansson.h>

#include "engine/model/gguf.h"
#include "engine/model/model.h"

// ---- Finds the tensor of the file that plays each role, and checks it against the hparams.

// Fills model->tensors for all of model->hparams's layers.
bool bind_tensors(struct model *model, struct error *error);

// ---- A model's description, in the fields of a Hugging Face config.json, as GGUF metadata.

// What a description says about tensors that the hparams leaves optional.
struct optional_tensors {
    bool own_head, attention_biases, head_norms, rope_divisors;
};

// `layers` above 0 replaces the description's own count.
bool hf_config_write(const json_t *description, int layers, struct gguf_writer *writer,
                     struct optional_tensors *optional, struct error *error);

// In a file that holds only the first layers of a model: how many the model has.
#define FULL_LAYERS_KEY "moebench.full_block_count"

// Predictions for a model: the engine counts the work, and results/prediction.h turns it into time.
#pragma once

#include "engine/model/model.h"
#include "results/prediction.h"

// A model's header. A quantisation that the engine cannot run, such as iq2_xxs, is the nearest one that it
// can, with the bytes scaled.
struct subject {
    struct model *model;
    char *name;
    double expert_scale, other_scale; // of the bytes of routed experts, and of all other weights
    double weight_bytes;              // after scaling
};

// `name` and `layers` are as for model_open. `file_bytes` above 0 is the size that the weights really have.
bool subject_open(struct subject *subject, const char *name, int layers, double file_bytes,
                  struct error *error);
void subject_close(struct subject *subject);

// The query has its defaults filled in.
struct demand subject_demand(const struct subject *subject, struct query query);

// With the built-in parameters. It takes well under a millisecond.
struct prediction predict(const struct subject *subject, const struct hardware *hardware, struct query query);

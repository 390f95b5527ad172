#include "harness/predictor.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/memory.h"
#include "engine/model/model.h"
#include "harness/run/workload.h"

// Makes the weights `bytes` in all. Quantisers squeeze the routed experts, where there are any.
static void scale_to(struct subject *subject, double bytes) {
    struct model_stats stats = model_stats(subject->model);
    double experts = (double)stats.expert_bytes, others = (double)stats.weight_bytes - experts;
    if (experts > others && bytes > 2 * others)
        subject->expert_scale = (bytes - others) / experts;
    else
        subject->expert_scale = subject->other_scale = bytes / (experts + others);
    subject->weight_bytes = bytes;
}

bool subject_open(struct subject *subject, const char *name, int layers, double file_bytes,
                  struct error *error) {
    const char *colon = is_catalogue_name(name) ? strrchr(name, ':') : NULL;
    struct recipe_proxy proxy = colon ? recipe_proxy(colon + 1) : (struct recipe_proxy){0};
    char *runnable = proxy.recipe ? format_text("%.*s:%s", (int)(colon - name), name, proxy.recipe)
                                  : format_text("%s", name);
    *subject =
        (struct subject){.model = model_open(runnable, layers, error), .expert_scale = 1, .other_scale = 1};
    free(runnable);
    if (!subject->model) return false;
    const char *shown = subject->model->name, *mix = proxy.recipe ? strrchr(shown, ':') : NULL;
    subject->name =
        mix ? format_text("%.*s%s%s", (int)(mix - shown), shown, colon, mix + 1 + strlen(proxy.recipe))
            : format_text("%s", shown);
    struct model_stats stats = model_stats(subject->model);
    subject->weight_bytes = (double)stats.weight_bytes;
    if (file_bytes > 0)
        scale_to(subject, file_bytes);
    else if (proxy.bits && !stats.bytes_by_type[TYPE_MXFP4]) // gpt-oss keeps its experts in every file
        scale_to(subject, proxy.bits / 8 * (double)stats.parameters);
    return true;
}

void subject_close(struct subject *subject) {
    if (subject->model) model_close(subject->model);
    free(subject->name);
    *subject = (struct subject){0};
}

static struct work query_work(const struct model *model, struct query query) {
    struct point point = {query.phase, query.tokens,    query.threads,
                          query.depth, query.sequences, .kv = query.kv};
    return point_work(point, model, query.batch);
}

// The work of a copy of the model whose only matrices are those of one type, routed or not.
static struct work work_with_only(const struct subject *subject, struct query query, enum tensor_type type,
                                  bool is_routed) {
    struct model part = *subject->model;
    part.tensors = allocate(1 + part.hparams.layers, sizeof *part.tensors);
    for (int layer = NO_LAYER; layer < part.hparams.layers; layer++)
        for (int role = 0; role_is_matrix(role); role++) {
            const struct tensor *tensor = model_tensor(subject->model, role, layer);
            if (tensor->type == type && role_is_expert(role) == is_routed)
                part.tensors[layer + 1][role] = *tensor;
        }
    struct work work = query_work(&part, query);
    free(part.tensors);
    return work;
}

static struct weight_form form_of(enum tensor_type id) {
    struct type_traits type = type_traits[id];
    return (struct weight_form){.is_k_quant = has_super_blocks(type) && type.encoding == ENCODING_LINEAR,
                                .is_q4_0 = id == TYPE_Q4_0,
                                .has_byte_levels = type.zero == BYTE_ZERO,
                                .has_split_codes = has_split_codes(type)};
}

static void add_products(const struct subject *subject, struct query query, enum tensor_type type,
                         bool is_routed, struct demand *demand) {
    struct work work = work_with_only(subject, query, type, is_routed);
    work_add(&work, &(struct work){.operators[OPERATOR_ATTENTION] = demand->attention}, -1);
    for (int kind = OPERATOR_PROJECTIONS; kind < OPERATOR_WAITING; kind++) {
        struct operator_work *counts = &work.operators[kind];
        if (counts->bytes < 1) continue;
        double weights = counts->bytes * type_traits[type].block / type_traits[type].block_bytes;
        double scale = is_routed ? subject->expert_scale : subject->other_scale;
        demand->work.operators[kind].bytes += (scale - 1) * counts->bytes;
        counts->bytes *= scale;
        demand->products[demand->product_count++] =
            (struct product_demand){kind, form_of(type), is_routed, *counts, weights};
    }
}

_Static_assert(MAX_PRODUCT_DEMANDS >= 6 * TYPE_COUNT,
               "five operators have matrices, and one routed ones too");

struct demand subject_demand(const struct subject *subject, struct query query) {
    const struct hparams *hparams = &subject->model->hparams;
    int passes = point_passes((struct point){query.phase, .tokens = query.tokens}, query.batch);
    struct demand demand = {
        .work = query_work(subject->model, query),
        .passes = passes,
        .tokens = (double)query.tokens * query.sequences,
        .layers = hparams->layers,
        .attention = work_with_only(subject, query, TYPE_COUNT, false).operators[OPERATOR_ATTENTION],
        .attention_rows = (double)query.tokens / passes * largest_gqa_group(hparams),
    };
    bool present[TYPE_COUNT][2] = {0};
    for (int layer = NO_LAYER; layer < hparams->layers; layer++)
        for (int role = ROLE_LM_HEAD; role_is_matrix(role); role++) {
            const struct tensor *tensor = model_tensor(subject->model, role, layer);
            if (tensor->extent.columns) present[tensor->type][role_is_expert(role)] = true;
            if (role == ROLE_KEY_EXPAND) continue;
            bool for_outputs = role == ROLE_LM_HEAD ||
                               (layer == hparams->layers - 1 && role_operator(role) != OPERATOR_PROJECTIONS);
            demand.activations += (for_outputs ? (double)passes * query.sequences : demand.tokens) *
                                  (tensor->extent.columns + tensor->extent.rows) *
                                  (role_is_expert(role) ? hparams->experts_used : tensor->extent.copies);
        }
    for (int type = 0; type < TYPE_COUNT; type++)
        for (int is_routed = 0; is_routed < 2; is_routed++)
            if (present[type][is_routed]) add_products(subject, query, type, is_routed, &demand);
    return demand;
}

struct prediction predict(const struct subject *subject, const struct hardware *hardware,
                          struct query query) {
    query = query_with_defaults(query, hardware);
    struct demand demand = subject_demand(subject, query);
    return prediction_make(&demand, hardware, query, NULL);
}

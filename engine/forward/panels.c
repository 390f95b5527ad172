#include "engine/forward/pass.h"

const uint8_t *portion_weights(const struct product *product, int side, struct portion portion) {
    return matrix_panel(product_matrix(product, side), product->copy, portion.panels.first) +
           panel_bytes(type_traits[product_type(product, side)], portion.columns.first);
}

static void note_read(struct pass *pass, const struct pool *pool, int panel, const uint8_t *weights,
                      size_t bytes) {
    const struct residence *residence = &pass->context->weights->residences[node_of_panel(pool, panel)];
    pass->seat->weight_bytes += (double)bytes;
    pass->seat->local_weight_bytes += (double)bytes * residence->on_node[pass->worker->cpu.node];
    pass_observe(pass, weights, bytes);
}

void multiply_portion(struct pass *pass, const struct product *product, int side, struct portion portion,
                      struct destination to, const uint8_t *next) {
    struct range columns = portion.columns;
    int chunk = columns.first / CHUNK, chunk_end = (chunk + 1) * CHUNK;
    if (columns.first % CHUNK && columns.end > chunk_end) { // a kernel counts chunks from its first column
        multiply_portion(pass, product, side, (struct portion){portion.panels, {columns.first, chunk_end}},
                         to, NULL);
        multiply_portion(pass, product, side, (struct portion){portion.panels, {chunk_end, columns.end}}, to,
                         next);
        return;
    }
    product_need_chunks(pass, product, side, (struct range){chunk, (int)divide_up(columns.end, CHUNK)});
    struct activations activations = product->operands[side]->activations;
    activations.chunks += chunk * activations.chunk_stride + columns.first % CHUNK * sizeof(float);
    const struct matrix *matrix = product_matrix(product, side);
    if (matrix->bias && columns.first == 0)
        to.bias =
            matrix->bias + (size_t)product->copy * matrix->bias_stride + portion.panels.first * PANEL_ROWS;
    struct matmul job = {.type = product_type(product, side),
                         .panels = portion_weights(product, side, portion),
                         .next_panels = next,
                         .rows = rows_in_panels(product, portion.panels),
                         .columns = range_length(columns),
                         .tokens = product->tokens,
                         .activations = activations,
                         .destination = to};
    note_read(pass, matrix->pool, portion.panels.first, job.panels,
              range_length(portion.panels) * panel_bytes(type_traits[job.type], job.columns));
    pass->kernels->matmul[job.type](&job);
}

static void multiply_gated(struct pass *pass, const struct product *product, struct range panels,
                           const uint8_t *next) {
    int most = (GATED_FLOATS / product->tokens / PANEL_ROWS - 1) | 1; // odd, as in engine/scratch.c
    struct rows gate = {pass->own->gate, (size_t)most * PANEL_ROWS}, up = {pass->own->up, gate.stride};
    struct rows out = {product->destination.values, product->destination.stride};
    for (int first = panels.first; first < panels.end; first += most) {
        struct portion some = whole_panels(product, (struct range){first, MIN(panels.end, first + most)});
        multiply_portion(pass, product, 0, some, into(gate), portion_weights(product, 1, some));
        multiply_portion(pass, product, 1, some, into(up),
                         some.panels.end < panels.end
                             ? matrix_panel(product->matrix, product->copy, some.panels.end)
                             : next);
        for (int token = 0; token < product->tokens; token++)
            pass->kernels->glu(pass->hparams->architecture->activation,
                               row_at(out, token) + first * PANEL_ROWS, row_at(gate, token),
                               row_at(up, token), rows_in_panels(product, some.panels));
    }
}

void multiply_panels(struct pass *pass, const struct product *product, struct range panels,
                     const uint8_t *next) {
    struct destination place = product->destination;
    place.values += panels.first * PANEL_ROWS;
    if (product->up)
        multiply_gated(pass, product, panels, next);
    else
        multiply_portion(pass, product, 0, whole_panels(product, panels), place, next);
}

void product_run_alone(struct pass *pass, const struct product *product) {
    for (int node = 0; node < product->matrix->pool->nodes; node++) {
        struct range share = node_panels(product->matrix->pool, node);
        if (range_length(share)) multiply_panels(pass, product, share, NULL);
    }
}

// Lists products and prepares their operands. engine/schedule.c runs them.
#include "engine/forward/pass.h"

#include <string.h>

#include "engine/model/model.h"

static void count(struct pass *pass, const struct matrix *matrix, int tokens) {
    if (matrix && pass_counts(pass))
        count_matrix(pass->work, matrix->pool->tensor, matrix->pool->role, 1, tokens,
                     pass->kernels->bf16_arithmetic);
}

void products_add(struct pass *pass, struct product_list *list, struct product product) {
    count(pass, product.matrix, product.tokens);
    count(pass, product.up, product.tokens);
    int blocks = (int)divide_up(product.tokens, MAX_MATMUL_TOKENS);
    for (int index = 0; index < blocks; index++) {
        struct range tokens = even_part(product.tokens, index, blocks);
        struct product *block = &list->products[list->count++];
        struct destination *to = &block->destination;
        *block = product;
        block->tokens = tokens.end - tokens.first;
        if (block->input_rows)
            block->input_rows += tokens.first;
        else
            block->input.values = row_at(product.input, tokens.first);
        if (to->token_rows)
            to->token_rows += tokens.first;
        else
            to->values += tokens.first * to->stride;
        if (to->token_weights) to->token_weights += tokens.first;
    }
}

static void prepare(const struct pass *pass, const struct product *product, int side, struct range tokens,
                    struct range chunks) {
    enum tensor_type type = product_type(product, side);
    struct activations whole = product->operands[side]->activations;
    size_t bytes = chunk_bytes(type_traits[type]), row_bytes = product_chunks(product).end * bytes;
    int first = chunks.first * CHUNK, end = MIN(product_extent(product).columns, chunks.end * CHUNK);
    for (int token = tokens.first; first < end && token < tokens.end; token++) {
        uint8_t *own = whole.chunks + token * bytes;
        int row = product->input_rows ? product->input_rows[token] : token;
        if (!product->prepared[side]) {
            pass->kernels->quantise[type](
                type, row_at(product->input, row) + first, end - first,
                (struct activations){own + chunks.first * whole.chunk_stride, whole.chunk_stride});
            continue;
        }
        const uint8_t *next =
            product->prepared[side] + product->input_rows[MIN(token + 2, tokens.end - 1)] * row_bytes;
        for (int chunk = chunks.first; chunk < chunks.end; chunk++) {
            prefetch_bytes(next + chunk * bytes, (int)bytes);
            memcpy(own + chunk * whole.chunk_stride,
                   product->prepared[side] + row * row_bytes + chunk * bytes, bytes);
        }
    }
}

void product_prepare_tokens(const struct pass *pass, const struct product *product, int side,
                            struct range tokens) {
    product->operands[side]->ready = product_chunks(product);
    prepare(pass, product, side, tokens, product_chunks(product));
}

void product_need_chunks(const struct pass *pass, const struct product *product, int side,
                         struct range chunks) {
    struct range *ready = &product->operands[side]->ready, tokens = {0, product->tokens};
    if (!range_length(*ready)) *ready = (struct range){chunks.first, chunks.first};
    if (chunks.first < ready->first)
        prepare(pass, product, side, tokens, (struct range){chunks.first, ready->first});
    if (chunks.end > ready->end) prepare(pass, product, side, tokens, (struct range){ready->end, chunks.end});
    *ready = (struct range){MIN(ready->first, chunks.first), MAX(ready->end, chunks.end)};
}

void product_prepare_all(const struct pass *pass, struct product *product) {
    struct token_step step = token_step_begin(pass, pass->tokens);
    for (int side = 0; side < 2; side++) {
        bool is_twin = product_shares_operand(product, side);
        uint8_t *memory = step.buffers->expert_operands[is_twin ? 0 : side];
        product->prepared[side] = memory;
        const struct tensor *tensor = product_matrix(product, side)->pool->tensor;
        size_t bytes = chunk_bytes(type_traits[tensor->type]),
               chunks = divide_up(tensor->extent.columns, CHUNK);
        for (int token = step.items.first; !is_twin && token < step.items.end; token++)
            pass->kernels->quantise[tensor->type](
                tensor->type, row_at(product->input, token), tensor->extent.columns,
                (struct activations){memory + token * chunks * bytes, bytes});
    }
}

// An earlier operand of the same tokens in the same format; NULL if there is none. Experts never have one.
static struct staged_operand *find_twin(const struct product_list *list, const struct product *product,
                                        int side) {
    enum tensor_type type = product_type(product, side);
    if (product_shares_operand(product, side)) return product->operands[0];
    if (role_is_expert(product->matrix->pool->role)) return NULL;
    for (const struct product *earlier = list->products; earlier < product; earlier++)
        if (earlier->input.values == product->input.values &&
            shares_activations(type, product_type(earlier, 0)))
            return earlier->operands[0];
    return NULL;
}

size_t product_place_operand(struct product *product, int side, uint8_t *memory) {
    size_t chunk_stride = product->tokens * chunk_bytes(type_traits[product_type(product, side)]);
    product->staged[side] = (struct staged_operand){.activations = {memory, chunk_stride}};
    product->operands[side] = &product->staged[side];
    return chunk_stride * product_chunks(product).end;
}

// Workers split each operand's tokens. Small ones start at different workers, so that all have some.
void products_prepare(struct pass *pass, struct product_list *list) {
    uint8_t *memory = token_step_begin(pass, 0).buffers->operands;
    int workers = pass->worker->count;
    for (int index = 0; index < list->count; index++) {
        struct product *product = &list->products[index];
        for (int side = 0; side < product_sides(product); side++) {
            product->operands[side] = find_twin(list, product, side);
            if (product->operands[side]) continue;
            memory += product_place_operand(product, side, memory);
            if (pass->tokens > FEW_TOKENS)
                product_prepare_tokens(
                    pass, product, side,
                    even_part(product->tokens, (pass->worker->index + index) % workers, workers));
        }
    }
    token_step_end(pass);
}

void project(struct pass *pass, enum role role, struct rows input, struct destination destination) {
    struct product_list list = products_begin(pass);
    products_add(pass, &list,
                 (struct product){.matrix = pass_matrix(pass, role),
                                  .tokens = pass->tokens,
                                  .input = input,
                                  .destination = destination});
    products_prepare(pass, &list);
    products_run(pass, list);
}

// The gated feed-forward: a dense one, or routed experts beside shared ones.
#include "engine/forward/pass.h"

static struct range slots_of(const struct pass *pass, int expert) {
    return (struct range){pass->own->expert_starts[expert], pass->own->expert_starts[expert + 1]};
}

static struct rows from_row(struct rows rows, int row) {
    return (struct rows){row_at(rows, row), rows.stride};
}

// `gate` names the matrices that every token passes through: dense or shared.
static void widen(struct pass *pass, struct rows normed, enum role gate, int experts) {
    struct product_list list = products_begin(pass);
    if (pass_matrix(pass, gate)->pool)
        products_add(pass, &list,
                     (struct product){.matrix = pass_matrix(pass, gate),
                                      .up = pass_matrix(pass, gate + 1),
                                      .tokens = pass->tokens,
                                      .input = normed,
                                      .destination = into(pass->shared->hidden)});
    struct product routed = {.matrix = pass_matrix(pass, ROLE_EXPERT_GATE),
                             .up = pass_matrix(pass, ROLE_EXPERT_UP),
                             .input = normed};
    if (experts) product_prepare_all(pass, &routed);
    products_prepare(pass, &list);
    for (int expert = 0; expert < experts; expert++) {
        struct range slots = slots_of(pass, expert);
        if (slots.first == slots.end) continue;
        routed.copy = expert;
        routed.tokens = slots.end - slots.first;
        routed.input_rows = pass->own->sorted_tokens + slots.first;
        routed.destination = into(from_row(pass->shared->routed_hidden, slots.first));
        products_add(pass, &list, routed);
    }
    products_run(pass, list);
}

static void sum_experts(struct pass *pass) {
    struct product_list list = products_begin(pass);
    if (pass_matrix(pass, ROLE_SHARED_DOWN)->pool)
        products_add(pass, &list,
                     (struct product){.matrix = pass_matrix(pass, ROLE_SHARED_DOWN),
                                      .tokens = pass->tokens,
                                      .input = pass->shared->hidden,
                                      .destination = into_residual(pass)});
    for (int expert = 0; expert < pass->hparams->experts; expert++) {
        struct range slots = slots_of(pass, expert);
        if (slots.first == slots.end) continue;
        struct destination weighted = into_residual(pass);
        weighted.token_rows = pass->own->sorted_tokens + slots.first;
        weighted.token_weights = pass->own->sorted_weights + slots.first;
        products_add(pass, &list,
                     (struct product){.matrix = pass_matrix(pass, ROLE_EXPERT_DOWN),
                                      .copy = expert,
                                      .tokens = slots.end - slots.first,
                                      .input = from_row(pass->shared->routed_hidden, slots.first),
                                      .destination = weighted});
    }
    products_prepare(pass, &list);
    products_run_summed(pass, list);
}

void feed_forward_block(struct pass *pass) {
    bool routed = layer_is_routed(pass->hparams, pass->layer);
    pass_charge(pass, routed ? OPERATOR_ROUTER : OPERATOR_EXPERTS);
    struct rows normed = pass_normalise(pass, pass->shared->residual, pass->hparams->hidden, ROLE_FFN_NORM);
    if (routed) {
        route_tokens(pass, normed);
        pass_charge(pass, OPERATOR_EXPERTS);
        widen(pass, normed, ROLE_SHARED_GATE, pass->hparams->experts);
        sum_experts(pass);
    } else {
        widen(pass, normed, ROLE_GATE, 0);
        project(pass, ROLE_DOWN, pass->shared->hidden, into_residual(pass));
    }
}

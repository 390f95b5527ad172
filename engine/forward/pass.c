#include "engine/forward/pass.h"

#include "runtime/runtime.h"

void pass_charge(struct pass *pass, enum operator_kind kind) {
    double now = clock_seconds();
    pass->work->operators[pass->charged].seconds += (now - pass->charged_until) * pass->share;
    pass->charged = kind;
    pass->charged_until = now;
}

void pass_barrier(struct pass *pass) {
    if (pass->worker->count == 1) {
        team_barrier(pass->worker);
        return;
    }
    enum operator_kind kind = pass->charged;
    pass_charge(pass, OPERATOR_WAITING);
    team_barrier(pass->worker);
    pass_charge(pass, kind);
}

void pass_observe(const struct pass *pass, const void *address, size_t bytes) {
    const struct observer *observer = &pass->context->observer;
    if (observer->read) observer->read(observer->state, pass->worker, pass->charged, address, bytes);
}

struct token_step token_step_begin(const struct pass *pass, int items) {
    if (pass->tokens <= FEW_TOKENS) return (struct token_step){{0, items}, &pass->own->buffers};
    return (struct token_step){pass_share(pass, items), &pass->shared->buffers};
}

void token_step_end(struct pass *pass) {
    if (pass->tokens > FEW_TOKENS) pass_barrier(pass);
}

struct rows pass_normalise(struct pass *pass, struct rows input, int columns, enum role weights) {
    struct token_step step = token_step_begin(pass, pass->tokens);
    for (int token = step.items.first; token < step.items.end; token++)
        pass->kernels->rms_norm(row_at(step.buffers->normed, token), row_at(input, token),
                                pass_vector(pass, weights), columns, pass->hparams->norm_epsilon);
    token_step_end(pass);
    return step.buffers->normed;
}

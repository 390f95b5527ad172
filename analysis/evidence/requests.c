// What a cell of requests shows of prefill and of decode, which its total mixes.
#include "analysis/evidence/evidence.h"

struct estimate requests_user_tok_s(const struct cell *cell) {
    return estimate_scaled(cell->tok_s, cell->tok_s_per_sequence / cell->tok_s.median);
}

struct estimate requests_first_token_seconds(const struct cell *cell) {
    struct latencies ttft = cell->ttft_ms;
    double seconds = ttft.p50 / 1e3, scatter = 1 + (ttft.p99 / ttft.p50 - 1) / sqrt(ttft.count);
    struct estimate like_total = estimate_scaled(estimate_inverse(cell->tok_s), seconds * cell->tok_s.median);
    return estimate_of(seconds, fmin(like_total.low, seconds / scatter),
                       fmax(like_total.high, seconds * scatter), ttft.source);
}

static enum objection requests_objection(const struct cell *cell) {
    if (cell->key.rate) return OBJECTION_SET_RATE;
    return cell_has(cell, FLAG_CACHE_MISSED) ? OBJECTION_CACHE_MISSED : OBJECTION_NONE;
}

static const struct cell *cell_of_one_user(const struct record *record, const struct cell *of_many) {
    FOR_EACH (cell, record->sweep.cells)
        if (cell->key.parallel == 1 && keys_differ_only_in(cell->key, of_many->key, BY_PARALLEL) &&
            cell_is_ok(cell) && !flags_objection(cell) && !requests_objection(cell) &&
            cell->tok_s_per_sequence > 0)
            return cell;
    return NULL;
}

// Decode gets the time that the prompts, at one user's speed, leave over. The two speeds then add up to the
// measured time again, however many requests the engine really runs at once.
static struct estimate decode_of_many(const struct cell *cell, const struct cell *alone) {
    struct request_totals totals = cell->requests;
    double tokens = totals.answer_tokens - totals.count;
    double seconds = fmax(totals.seconds - totals.count * alone->ttft_ms.p50 / 1e3,
                          tokens / (cell->key.parallel * alone->tok_s_per_sequence));
    // The error of the whole time falls on this part of it.
    double speed = tokens / seconds, growth = totals.seconds / seconds;
    struct estimate total = cell->tok_s;
    return estimate_of(
        speed, fmax(speed * pow(total.low / total.median, growth), fmin(speed, tokens / totals.seconds)),
        speed * fmin(pow(total.high / total.median, growth), cell->key.parallel), total.source);
}

struct phase_speed cell_phase_speed(const struct record *record, const struct cell *cell, enum phase phase) {
    struct phase_speed speed = {cell, cell->key, cell->tok_s, OBJECTION_NONE};
    if (cell->key.phase != PHASE_REQUESTS) return speed;
    speed.key.phase = phase;
    speed.objection = requests_objection(cell);
    if (phase == PHASE_PREFILL) {
        speed.key.tokens = cell->key.prompt_tokens;
        speed.tok_s = estimate_scaled(estimate_inverse(requests_first_token_seconds(cell)), speed.key.tokens);
    } else {
        const struct cell *alone = cell_of_one_user(record, cell);
        speed.key.depth += cell->key.prompt_tokens;
        if (cell->key.parallel == 1)
            speed.tok_s = requests_user_tok_s(cell);
        else if (alone)
            speed.tok_s = decode_of_many(cell, alone);
        else if (!speed.objection)
            speed.objection = OBJECTION_WITH_PROMPTS;
    }
    speed.tok_s.source = source_weaker(speed.tok_s.source, SOURCE_DERIVED);
    if (!(speed.tok_s.median > 0)) speed.objection = OBJECTION_OTHER_TEST;
    return speed;
}

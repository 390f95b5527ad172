// What the records hold that no candidate rests on, and why.
#include "analysis/advice/internal.h"

// Why a sound cell did not answer what the candidates asked.
static enum objection why_unused(const struct record *record, const struct cell *cell,
                                 struct deployment deployment, struct candidates candidates) {
    const struct contender *contender = cell_contender(record, cell);
    if (!deployment.request->model) deployment.model = contender->model;
    if (deployment.request->engine == ENGINE_KIND_COUNT) deployment.engine = contender->engine.name;
    int sequences = MAX(1, deployment.request->parallel);
    FOR_EACH (candidate, candidates)
        if (candidate->parallel == cell->key.parallel) sequences = candidate->parallel;
    enum phase phase = cell->key.phase == PHASE_PREFILL ? PHASE_PREFILL : PHASE_DECODE;
    struct speed_question question = deployment_question(&deployment, phase, sequences);
    enum objection objection = question_objection(record, cell, question);
    if (objection) return objection;
    struct record *alone = (struct record *)record;
    return evidence_find((struct records){1, .values = &alone}, question).cell ? OBJECTION_SUPERSEDED
                                                                               : OBJECTION_OTHER_TEST;
}

// Whether a speed of the cell's phase rests on its contender.
static bool is_used(const struct record *record, const struct cell *cell, struct candidates candidates) {
    const struct contender *contender = cell_contender(record, cell);
    FOR_EACH (candidate, candidates)
        for (enum phase phase = 0; phase < PHASE_COUNT; phase++)
            if (cell_phase_speed(record, cell, phase).key.phase == phase &&
                (candidate->speeds[phase].contender == contender ||
                 candidate->headroom[phase].contender == contender))
                return true;
    return false;
}

// A sweep that was used has many cells that answer other questions, and those are not worth listing.
void set_aside_list(struct advice *advice, const struct deployment *deployment, struct offers offers) {
    struct records seen = {0};
    FOR_EACH (offer, offers)
        FOR_EACH (run, offer->runs) {
            bool is_new = true;
            FOR_EACH (earlier, seen) is_new &= *earlier != *run;
            if (!is_new) continue;
            LIST_ADD(seen, *run);
            FOR_EACH (cell, (*run)->sweep.cells) {
                if (!cell_is_ok(cell)) continue;
                enum objection objection = cell_objection(*run, cell);
                if (!objection && !is_used(*run, cell, advice->candidates))
                    objection = why_unused(*run, cell, *deployment, advice->candidates);
                if (objection) set_aside_add(&advice->set_aside, *run, cell, objection);
            }
        }
}

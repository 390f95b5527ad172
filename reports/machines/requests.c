// The report's section that sets the same requests on several machines, engines or models side by side.
#include "reports/machines/machines.h"
#include "reports/run/run.h"

struct served {
    const char *machine;
    const struct contender *contender;
    const struct cell *cell;
    const struct record *record;
};

static const unsigned SETTINGS = BY_CONTENDER | BY_THREADS | BY_SMT | BY_KV;

static void put_served(struct table *table, struct served served) {
    const struct cell *cell = served.cell;
    struct text_list settings = {0};
    if (cell->key.threads) LIST_ADD(settings, counted(cell->key.threads, "thread"));
    if (*cell->key.kv && !text_equals(cell->key.kv, "f16")) text_list_add(&settings, "KV %s", cell->key.kv);
    if (cell->folded.is_true) LIST_ADD(settings, "folded");
    if (cell_has(cell, FLAG_CACHE_MISSED)) LIST_ADD(settings, "cache missed");
    if (cell_has(cell, FLAG_SHORT_ANSWERS)) LIST_ADD(settings, "short answers");
    TABLE_PUT(table, served.machine, served.contender->model.name, served.contender->engine.name,
              text_list_join(settings, ", "), seconds_text(cell->ttft_ms.p50 / 1e3),
              seconds_text(cell->ttft_ms.p99 / 1e3), number_text(cell->tok_s_per_sequence),
              number_text(cell->tok_s.median));
}

void requests_side_by_side_section(struct page *page, struct records records) {
    LIST(struct served) all = {0};
    struct text_list machines = machine_names(records);
    for (int index = 0; index < records.count; index++) {
        const struct record *record = records.values[index];
        FOR_EACH (cell, record->sweep.cells)
            if (cell->key.phase == PHASE_REQUESTS && cell_is_ok(cell) && !cell_objection(record, cell))
                LIST_ADD(all, {machines.values[index], cell_contender(record, cell), cell, record});
    }
    int tables = 0;
    FOR_EACH (first, all) {
        struct cell_key key = first->cell->key;
        struct table table = {0};
        TABLE_COLUMNS(&table, ALIGN_LEFT, "Machine", "Model", "Engine", "Settings");
        TABLE_COLUMNS(&table, ALIGN_RIGHT, "First token", "p99", "Each user, tok/s", "Total, tok/s");
        bool is_first = true, is_shared = false;
        FOR_EACH (other, all) {
            if (!is_first || !keys_differ_only_in(other->cell->key, key, SETTINGS)) continue;
            is_first = other >= first;
            is_shared |= other->record != first->record;
            put_served(&table, *other);
        }
        if (!is_first || !is_shared) continue;
        if (!tables++) page_text(page, "h2", "Requests side by side");
        page_text(page, "h3", "%s, on %s cached tokens", test_text(key), count_text(key.depth));
        page_table(page, &table);
    }
}

// The records of `inspect` and `cache`, for a terminal.
#include "results/kinds/inspection.h"

#include "reports/explain/explain.h"
#include "reports/run/run.h"

static const double MIB = 1 << 20;

static const char *billions_text(double count) { return number_text(count / 1e9); }

static void write_weights(const struct inspection *facts, FILE *file) {
    const struct model_outline *model = &facts->model;
    text_print(file, "%s", model->name);
    fprintf(file, "%s, %.0f layers, hidden size %.0f", model->architecture, model->layers_run, model->hidden);
    if (model->experts)
        fprintf(file, ", %.0f of %.0f experts and %.0f shared", model->experts_used, model->experts,
                model->shared_experts);
    fprintf(file, "\n\nParameters  %s B, of which %s B are active\n", billions_text(facts->parameters),
            billions_text(facts->active_parameters));
    struct text_list types = {0};
    FOR_EACH (part, facts->bytes_by_type) text_list_add(&types, "%s %s", part->type, bytes_text(part->bytes));
    fprintf(file, "Weights     %s at %.2f bits each: %s\n", bytes_text(facts->weight_bytes),
            8.0 * facts->weight_bytes / facts->parameters, text_list_join(types, ", "));
}

static void write_kv_cache(const struct inspection *facts, FILE *file) {
    fprintf(file, "KV cache    %.0f MiB (%s) as %s at depth %s%s\n", facts->kv_bytes / MIB,
            bytes_text(facts->kv_bytes), facts->kv, count_text(facts->depth),
            facts->parallel > 1 ? kept_text(", for %d sequences", facts->parallel) : "");
    if (facts->recurrent_state_bytes > 0)
        fprintf(
            file,
            "            Of that, %.0f MiB is recurrent state in f32, which every token reads and writes at any depth.\n",
            facts->recurrent_state_bytes / MIB);
    if (facts->separate_value_bytes)
        fprintf(
            file,
            "            The cache is compressed (MLA): the values are the first %.0f numbers of each key row.\n"
            "            An engine that stores them again as a V cache, as llama.cpp has, takes a further %.0f MiB.\n",
            facts->model.kv_rank, facts->separate_value_bytes / MIB);
}

static void write_fit(const struct inspection *facts, FILE *file) {
    const char *fit = facts->fits_in_memory ? "it fits"
                      : facts->can_run      ? kept_text("it does not fit, but `run` can time it folded (%s)",
                                                        fold_text(facts->fold))
                                            : "it does not fit, even folded";
    fprintf(file, "Memory      %s in all, with %s to use: %s\n", bytes_text(facts->whole_bytes),
            bytes_text(facts->budget_bytes), fit);
    if (!facts->can_run) text_print(file, "            %s", facts->reason);
    fputc('\n', file);
}

static void put_cost(struct table *table, const char *name, struct token_cost cost) {
    TABLE_PUT(table, name, bytes_text(cost.bytes_per_token), billions_text(cost.operations_per_token),
              billions_text(cost.prefill_operations_per_token));
}

static void write_rough(const struct inspection *facts, FILE *file) {
    text_print(file, "%s, roughly", facts->model.name);
    fprintf(file, "\nParameters  ~%s B, of which ~%s B are active\n", billions_text(facts->parameters),
            billions_text(facts->active_parameters));
    fprintf(file, "Weights     ~%s at %.2f bits each, with %s to use: they %s\n",
            bytes_text(facts->weight_bytes), 8.0 * facts->weight_bytes / facts->parameters,
            bytes_text(facts->budget_bytes), facts->fits_in_memory ? "fit" : "do not fit");
    fprintf(file, "Decode      ~%s read for one token at depth 0\n\n",
            bytes_text(facts->total.bytes_per_token));
    text_print(file, "%s `run` cannot time this model, but `predict` gives its speed.",
               rough_caveat(facts->rough));
}

void inspection_write(const struct record *record, FILE *file) {
    const struct inspection *facts = record->inspection;
    if (!text_is_empty(facts->rough)) {
        write_rough(facts, file);
        return;
    }
    write_weights(facts, file);
    write_kv_cache(facts, file);
    if (facts->depth > facts->model.trained_context)
        fprintf(file, "            The model was trained on contexts of up to %s.\n",
                count_text(facts->model.trained_context));
    write_fit(facts, file);
    struct table table = {0};
    TABLE_COLUMNS(&table, ALIGN_LEFT, "for one token");
    TABLE_COLUMNS(&table, ALIGN_RIGHT, "read in decode", "GOP in decode", "GOP in prefill");
    FOR_EACH (part, facts->operators) put_cost(&table, operator_names[part->name], part->cost);
    put_cost(&table, "total", facts->total);
    table_write(&table, TABLE_TERMINAL, file);
    fprintf(
        file,
        "\nAll derived from the header. Prefill is in batches of %d, and a multiply-add is two operations.\n",
        facts->batch);
}

static void put_hits(struct table *table, struct read_class hits, double all_bytes) {
    TABLE_PUT(table, hits.name, bytes_text(all_bytes * hits.bytes_share), percent_text(hits.lru),
              percent_text(hits.scan_resistant));
}

void cache_estimate_write(const struct record *record, FILE *file) {
    const struct cache_estimate *cache = record->cache;
    const struct hit_rates *hits = &cache->hit_rate;
    double bytes = hits->bytes_per_token;
    text_print(file, "%s on %s: decode at depth %s, %s routing, %d threads", cache->model.name, cache->cpu,
               count_text(cache->depth), cache->routing, cache->threads);
    fputc('\n', file);

    struct table table = {0};
    TABLE_COLUMNS(&table, ALIGN_LEFT, "tensors");
    TABLE_COLUMNS(&table, ALIGN_RIGHT, "read a token", "hits, LRU", "hits, scan-resistant");
    FOR_EACH (part, hits->classes) put_hits(&table, *part, bytes);
    put_hits(&table, (struct read_class){"all", 1, hits->lru, hits->scan_resistant}, bytes);
    table_write(&table, TABLE_TERMINAL, file);

    double least = fmin(hits->lru, hits->scan_resistant), most = fmax(hits->lru, hits->scan_resistant);
    fprintf(file,
            "\nModelled: %s of L2 and L3 serve %s to %s of the reads, and %s to %s a token come from DRAM.\n",
            bytes_text(hits->cache_bytes), percent_text(least), percent_text(most),
            bytes_text(bytes * (1 - most)), bytes_text(bytes * (1 - least)));
    if (cache->hit_rate_unpinned.source != SOURCE_NONE)
        fprintf(
            file,
            "The L3 is %d private caches, so that needs each thread to read the same rows for every token.\n"
            "An engine that deals rows out afresh gets at most %s.\n",
            cache->l3_domains, percent_text(cache->hit_rate_unpinned.scan_resistant));
}

#include "probes/survey.h"

#include <math.h>
#include <stdlib.h>

#include "common/ceilings.h"
#include "common/memory.h"
#include "probes/ladder.h"
#include "probes/latency.h"
#include "probes/rate.h"

static const double HEADLINE_SECONDS = 1, READ_SECONDS = 0.4, PEAK_SECONDS = 0.15, SATURATED_SHARE = 0.9;

// A team with a buffer that only DRAM can hold.
struct rig {
    struct placement placement;
    struct team *team;
    struct read_buffer buffer;
};

static void rig_close(struct rig *rig) {
    read_buffer_close(&rig->buffer);
    team_destroy(rig->team);
    placement_free(&rig->placement);
}

// Takes over the placement. A rig that fails to open is closed.
static bool rig_open(struct rig *rig, const struct topology *topology, struct placement placement,
                     struct buffer_request request, struct error *error) {
    *rig = (struct rig){.placement = placement, .team = team_create(topology, &placement, error)};
    request.bytes = bandwidth_dram_bytes(topology, &placement);
    if (rig->team && read_buffer_open(&rig->buffer, topology, rig->team, request, error)) return true;
    rig_close(rig);
    return false;
}

static bool rig_open_threads(struct rig *rig, const struct survey *survey, int threads, bool smt,
                             bool small_pages, struct error *error) {
    struct placement placement;
    return placement_choose(survey->topology, threads, smt, survey->policy, &placement, error) &&
           rig_open(rig, survey->topology, placement,
                    (struct buffer_request){.node = -1, .small_pages = small_pages}, error);
}

static int most_threads(const struct survey *survey) { return survey->threads[survey->count - 1]; }

// The tiles' peaks have keys of their own, so that `int8_gops` means the vector units on every CPU.
static const char *const tile_keys[] = {
    [ARITHMETIC_INT8] = "amx_int8_gops", [ARITHMETIC_BF16] = "amx_bf16_gops"};

static json_t *with_peaks(json_t *entry, struct team *team, struct peaks peaks) {
    for (int kind = 0; peaks.has_tiles && kind < COUNT_OF(tile_keys); kind++)
        json_object_set_new(entry, tile_keys[kind],
                            json_real(rate_peak_gops(team, peaks.arithmetic[kind], PEAK_SECONDS)));
    if (peaks.has_tiles) peaks = peaks_of_vectors();
    for (int kind = 0; kind < ARITHMETIC_COUNT; kind++) {
        double gops = rate_peak_gops(team, peaks.arithmetic[kind], PEAK_SECONDS);
        json_object_set_new(entry, gops_keys[kind], gops ? json_real(gops) : json_null());
    }
    return entry;
}

static json_t *measure_ceilings(const struct rig *rig, double seconds) {
    json_t *entry = json_pack("{s:i, s:i, s:s, s:f, s:f}", "threads", rig->placement.threads, "cores",
                              rig->placement.cores, "source", "measured", "read_gbs",
                              bandwidth_gbs(&rig->buffer, UINT64_MAX, seconds), "barrier_ns",
                              latency_barrier_ns(rig->team));
    return with_peaks(entry, rig->team, peaks_fastest());
}

static double number(const json_t *entry, const char *key) {
    return json_number_value(json_object_get(entry, key));
}

static void keep_higher(json_t *best, const json_t *other, const char *key) {
    if (number(other, key) > number(best, key)) json_object_set(best, key, json_object_get(other, key));
}

// Raises the rates of `best` to those of another measurement with the same threads, and lowers its barrier.
static void keep_best(json_t *best, const json_t *other) {
    keep_higher(best, other, "read_gbs");
    for (int kind = 0; kind < ARITHMETIC_COUNT; kind++) keep_higher(best, other, gops_keys[kind]);
    for (int kind = 0; kind < COUNT_OF(tile_keys); kind++) keep_higher(best, other, tile_keys[kind]);
    if (number(other, "barrier_ns") > 0 && number(other, "barrier_ns") < number(best, "barrier_ns"))
        json_object_set(best, "barrier_ns", json_object_get(other, "barrier_ns"));
}

// One round. A shared host's speed changes over seconds, so there are several, far apart, and the best
// counts.
static bool sweep_threads(const struct survey *survey, json_t *record, struct error *error) {
    json_t *ceilings = json_object_get(record, "ceilings");
    for (int index = 0; index < survey->count; index++) {
        struct rig rig;
        if (!rig_open_threads(&rig, survey, survey->threads[index], false, false, error)) return false;
        json_t *round = measure_ceilings(&rig, index == 0 || index == survey->count - 1 ? HEADLINE_SECONDS
                                                                                        : READ_SECONDS);
        rig_close(&rig);
        if (!json_array_get(ceilings, index)) {
            json_object_set_new(round, "read_gbs_rounds", json_array());
            json_array_append_new(ceilings, json_copy(round));
        }
        json_t *best = json_array_get(ceilings, index);
        keep_best(best, round);
        json_array_append(json_object_get(best, "read_gbs_rounds"), json_object_get(round, "read_gbs"));
        json_decref(round);
    }
    return true;
}

// Whatever else read DRAM or multiplied with the most threads is one more sample of their ceilings.
static void conclude(const struct survey *survey, json_t *record) {
    json_t *ceilings = json_object_get(record, "ceilings"),
           *widest = json_array_get(ceilings, survey->count - 1);
    const char *with_all_threads[] = {"isas", "pages",
                                      survey->topology->l3_domain_count == 1 ? "l3_domains" : ""};
    for (int list = 0; list < COUNT_OF(with_all_threads); list++) {
        const json_t *entries = json_object_get(record, with_all_threads[list]);
        for (size_t index = 0; index < json_array_size(entries); index++)
            keep_best(widest, json_array_get(entries, index));
    }
    const json_t *rungs = json_object_get(json_object_get(record, "ladder"), "rungs");
    keep_best(widest, json_array_get(rungs, json_array_size(rungs) - 1));
    double best = 0;
    for (int index = 0; index < survey->count; index++)
        best = fmax(best, number(json_array_get(ceilings, index), "read_gbs"));
    int enough = 0;
    while (number(json_array_get(ceilings, enough), "read_gbs") < SATURATED_SHARE * best) enough++;
    json_object_set_new(record, "best_read_gbs", json_real(best));
    json_object_set_new(record, "saturation_threads",
                        enough < survey->count - 1 ? json_integer(survey->threads[enough]) : json_null());
}

static bool measure_isas_and_ladder(const struct survey *survey, json_t *record, struct error *error) {
    struct rig rig;
    if (!rig_open_threads(&rig, survey, most_threads(survey), false, false, error)) return false;
    json_t *isas = json_array();
    for (int index = 0; peaks_at(index).isa; index++) {
        json_t *entry = json_pack("{s:s, s:i, s:s}", "isa", peaks_at(index).isa, "threads",
                                  most_threads(survey), "source", "measured");
        json_array_append_new(isas, with_peaks(entry, rig.team, peaks_at(index)));
    }
    json_object_set_new(record, "isas", isas);
    json_object_set_new(record, "ladder", ladder_measure(&rig.buffer, survey->topology, LADDER_FULL));
    rig_close(&rig);
    return true;
}

static json_t *with_dram_figures(json_t *entry, const struct rig *rig) {
    json_object_update_new(entry, json_pack("{s:i, s:s, s:f}", "threads", rig->placement.threads, "source",
                                            "measured", "read_gbs",
                                            bandwidth_gbs(&rig->buffer, UINT64_MAX, READ_SECONDS)));
    json_object_set_new(entry, "latency_ns",
                        json_real(latency_load_ns(&rig->buffer, rig->buffer.part_bytes)));
    return entry;
}

// In alternation, so that a change in the host's load does not pass for an effect of the pages.
static bool compare_pages(const struct survey *survey, json_t *record, struct error *error) {
    json_t *pages = json_array();
    json_object_set_new(record, "pages", pages);
    for (int turn = 0; turn < 4; turn++) {
        struct rig rig;
        if (!rig_open_threads(&rig, survey, most_threads(survey), false, turn % 2, error)) return false;
        json_t *entry = with_dram_figures(json_pack("{s:s}", "pages", turn % 2 ? "small" : "huge"), &rig);
        rig_close(&rig);
        if (turn < 2) json_array_append(pages, entry);
        keep_best(json_array_get(pages, turn % 2), entry);
        json_decref(entry);
    }
    return true;
}

static bool measure_smt(const struct survey *survey, json_t *record, struct error *error) {
    (void)error;
    struct rig rig;
    struct error reason;
    bool has_smt = rig_open_threads(&rig, survey, 2 * most_threads(survey), true, false, &reason);
    json_object_set_new(record, "smt",
                        has_smt ? measure_ceilings(&rig, HEADLINE_SECONDS)
                                : json_pack("{s:s, s:s}", "source", "unavailable", "reason", reason.message));
    if (has_smt) rig_close(&rig);
    return true;
}

// One thread on each core of an L3 domain, or with a `domain` of -1, of a node; no more than the survey's
// most.
static struct placement cores_of(const struct survey *survey, int domain, int node) {
    struct placement all = placement_any(survey->topology, survey->topology->core_count),
                     some = {.cpus = all.cpus};
    for (int index = 0; index < all.threads && some.threads < most_threads(survey); index++)
        if (domain < 0 ? all.cpus[index].node == node : all.cpus[index].l3_domain == domain)
            some.cpus[some.threads++] = all.cpus[index];
    some.cores = some.threads;
    some.nodes = some.cpus[0].node + 1;
    return some;
}

// Takes over `entry`.
static bool append_measured(json_t *list, json_t *entry, const struct survey *survey,
                            struct placement placement, int node, struct error *error) {
    json_array_append_new(list, entry);
    struct rig rig;
    if (!rig_open(&rig, survey->topology, placement, (struct buffer_request){.node = node}, error))
        return false;
    with_dram_figures(entry, &rig);
    rig_close(&rig);
    return true;
}

static bool measure_domains_and_nodes(const struct survey *survey, json_t *record, struct error *error) {
    json_t *domains = json_array(), *nodes = json_array();
    json_object_set_new(record, "l3_domains", domains);
    json_object_set_new(record, "nodes", nodes);
    int node_count = survey->topology->node_count;
    for (int domain = 0; domain < survey->topology->l3_domain_count; domain++)
        if (!append_measured(domains, json_pack("{s:i}", "domain", domain), survey,
                             cores_of(survey, domain, -1), -1, error))
            return false;
    for (int from = 0; from < node_count; from++)
        for (int to = 0; to < node_count; to++) {
            // Pairs grow as the square, so a machine of many nodes gets its diagonal and its first row.
            if (node_count > 6 && from != 0 && from != to) continue;
            json_t *entry = json_pack("{s:i, s:i}", "cpu_node", from, "memory_node", to);
            if (!append_measured(nodes, entry, survey, cores_of(survey, -1, from), to, error)) return false;
        }
    return true;
}

static const char *distance_name(const struct cpu *one, const struct cpu *other) {
    if (one->node != other->node) return "other_node";
    if (one->l3_domain != other->l3_domain) return "other_l3";
    return one->core != other->core ? "same_l3" : "same_core";
}

// From the first CPU to the farthest CPU of each kind.
static bool measure_handovers(const struct survey *survey, json_t *record, struct error *error) {
    const struct topology *topology = survey->topology;
    json_t *handovers = json_object();
    json_object_set_new(record, "core_to_core_ns", handovers);
    for (int index = topology->cpu_count - 1; index > 0; index--) {
        struct cpu cpus[] = {topology->cpus[0], topology->cpus[index]};
        const char *distance = distance_name(&cpus[0], &cpus[1]);
        if (json_object_get(handovers, distance)) continue;
        struct team *pair = team_create(topology, &(struct placement){2, 2, cpus[1].node + 1, cpus}, error);
        if (!pair) return false;
        json_object_set_new(handovers, distance, json_real(latency_handover_ns(pair)));
        team_destroy(pair);
    }
    return true;
}

bool survey_measure(const struct survey *survey, json_t *record, struct error *error) {
    static const struct {
        const char *name;
        bool (*measure)(const struct survey *survey, json_t *record, struct error *error);
    } steps[] = {
        {"bandwidth and peaks against threads", sweep_threads},
        {"instruction sets and the cache ladder", measure_isas_and_ladder},
        {"L3 domains and memory nodes", measure_domains_and_nodes},
        {"bandwidth and peaks, second round", sweep_threads},
        {"small and huge pages", compare_pages},
        {"SMT", measure_smt},
        {"core-to-core latency", measure_handovers},
        {"bandwidth and peaks, third round", sweep_threads},
    };
    json_object_set_new(record, "ceilings", json_array());
    for (int index = 0; index < COUNT_OF(steps); index++) {
        survey->announce(steps[index].name);
        if (!steps[index].measure(survey, record, error)) return false;
    }
    conclude(survey, record);
    return true;
}

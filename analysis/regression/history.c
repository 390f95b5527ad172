// Each case's time over the commits of many records, and the points where it changes.
#include "analysis/evidence/evidence.h"
#include "analysis/regression/regression.h"
#include "results/statistics/statistics.h"

static const double LEAST_NOISE = 0.005, SPIKE_DEVIATIONS = 3;
static const double MEDIAN_STEP_DEVIATIONS = 0.954; // the median distance between two normal values
enum { LEAST_LEVEL = 2 };

// From the steps between neighbours, few of which cross from one level to another.
static double noise_of(struct samples times) {
    struct samples steps = {0};
    for (int index = 1; index < times.count; index++)
        LIST_ADD(steps, fabs(log(times.values[index] / times.values[index - 1])));
    return fmax(samples_quantile(steps, 0.5) / MEDIAN_STEP_DEVIATIONS, LEAST_NOISE);
}

// A point far beyond both its neighbours, or at an end beyond its one, takes the nearer's value.
static double without_spike(struct samples times, int index, double noise) {
    double value = log(times.values[index]), before = log(times.values[index ? index - 1 : 1]),
           after = log(times.values[index + 1 < times.count ? index + 1 : index - 1]);
    double between = fmin(fmax(value, fmin(before, after)), fmax(before, after));
    return fabs(value - between) > SPIKE_DEVIATIONS * noise ? between : value;
}

// Optimal partitioning: the levels with the least squared error, where each must pay for itself by as much as
// chance could gain at the best of all places.
void change_points_find(struct samples times, int series, bool *starts) {
    int count = times.count;
    for (int index = 0; index < count; index++) starts[index] = false;
    if (count < 2 * LEAST_LEVEL) return;
    double noise = noise_of(times);
    // A median of steps is as sure as a deviation from a third as many values.
    double price = pow(noise * student_quantile(FALSE_ALARM_RATE / 2 / series / count, 1 + count / 3.0), 2);
    struct {
        double sum, cost; // of the points before this one
        int level_start;
    } *best = keep(count + 1, sizeof *best);
    for (int end = 1; end <= count; end++) {
        best[end].sum = best[end - 1].sum + without_spike(times, end - 1, noise) - log(times.values[0]);
        best[end].cost = INFINITY;
        for (int start = 0; start <= end - LEAST_LEVEL; start++) {
            double cost = best[start].cost + price - pow(best[end].sum - best[start].sum, 2) / (end - start);
            if (!(cost < best[end].cost)) continue;
            best[end].cost = cost;
            best[end].level_start = start;
        }
    }
    for (int start = best[count].level_start; start > 0; start = best[start].level_start)
        starts[start] = true;
}

static struct history *history_for(struct histories *all, const struct record *record) {
    FOR_EACH (history, *all)
        if (!records_differences(history->record, record, ALIKE).count) return history;
    return LIST_ADD(*all, {.record = record});
}

// Adds the case and its point where they are new.
static struct history_point *point_for(struct history *history, struct case_history of,
                                       const char *revision) {
    struct case_history *entry = LIST_NAMED(history->cases, of.name);
    if (!entry) entry = LIST_ADD(history->cases, of);
    entry->source = source_weaker(entry->source, of.source);
    text_list_add_new(&history->revisions, "%s", revision);
    struct history_point *point = LIST_NAMED(entry->points, revision);
    return point ? point
                 : LIST_ADD(entry->points,
                            {revision, .place = 1 + text_list_find(history->revisions, revision)});
}

static void add_record(struct history *history, const struct record *record) {
    const char *revision = record_revision(record);
    text_list_add_new(&history->revisions, "%s", revision);
    struct case_times times = record_times(record);
    FOR_EACH (time, times) {
        if (time->reason) continue;
        struct history_point *point = point_for(
            history, (struct case_history){time->name, time->per, .source = time->seconds.source}, revision);
        LIST_ADD(point->times, time->seconds.median);
    }
}

// A shared host's own speed varies more than any commit's, so a gate's head is placed by its ratio to the
// base.
static void add_gate(struct history *history, const struct record *record) {
    const char *base = build_revision(record->cases->sides[BASE].build), *head = record_revision(record);
    FOR_EACH (result, record->cases->results) {
        double ratio = result->time_ratio.median, base_seconds = result->side_seconds[BASE].median;
        if (!*base || !(ratio > 0) || !(base_seconds > 0) || *result->reason) continue;
        struct case_history of = {result->name, result->per, .source = result->time_ratio.source};
        struct history_point *point = point_for(history, of, base);
        if (!point->times.count) LIST_ADD(point->times, base_seconds);
        if (text_equals(base, head)) continue;
        double seconds = ratio * samples_quantile(point->times, 0.5);
        point = point_for(history, of, head);
        LIST_ADD(point->times, seconds);
        if (result->verdict != CASE_SLOWER && result->verdict != CASE_FASTER) continue;
        point->step = ratio;
        point->since = base;
    }
}

static void mark_levels(struct history_point *points, struct samples times, int series) {
    bool *starts = keep(times.count, sizeof *starts);
    change_points_find(times, series, starts);
    for (int start = 0, end = 1; end <= times.count; end++) {
        if (end < times.count && !starts[end]) continue;
        double level =
            samples_quantile((struct samples){.count = end - start, .values = times.values + start}, 0.5);
        if (start) {
            points[start].step = level / points[start - 1].level;
            points[start].since = points[start - 1].revision;
        }
        while (start < end) points[start++].level = level;
    }
}

static int compare_places(const void *one, const void *other) {
    return ((const struct history_point *)one)->place - ((const struct history_point *)other)->place;
}

static void finish_cases(struct history *history) {
    FOR_EACH (entry, history->cases) {
        struct samples times = {0};
        LIST_SORT(entry->points, compare_places);
        FOR_EACH (point, entry->points) {
            point->level = point->seconds = samples_quantile(point->times, 0.5);
            LIST_ADD(times, point->seconds);
        }
        if (history->record->kind != RECORD_GATE)
            mark_levels(entry->points.values, times, history->cases.count);
    }
}

struct histories histories_of(struct records records) {
    struct histories all = {0}, long_enough = {0};
    struct records sorted = records_by_age(records);
    FOR_EACH (record, sorted)
        if (record_has_times(*record) && *record_revision(*record) && !record_objection(*record))
            ((*record)->kind == RECORD_GATE ? add_gate : add_record)(history_for(&all, *record), *record);
    FOR_EACH (history, all)
        if (history->revisions.count > 1 && history->cases.count)
            finish_cases(LIST_ADD(long_enough, *history));
    return long_enough;
}

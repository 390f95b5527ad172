// Whether one build is slower than another: in a gate's rounds, between two records, and over many.
#pragma once

#include "results/kinds/cases.h"

// ---- Changes. A change is the logarithm of the head's time over the base's.

// The chance that any case of a gate or a comparison is called slower when none is beyond the margin.
#define FALSE_ALARM_RATE 0.05

struct change_rule {
    double margin;     // a change counts only beyond this
    double resolution; // `same` rules out a slowdown of this much
    int cases;         // that share the false alarms
};

struct change {
    double estimate, low, high; // a 95% interval
    double detectable;          // the smallest slowdown that would be called so 19 times in 20
    enum case_verdict verdict;  // same, faster, slower or inconclusive
};

// The change in one pair of processes, from the times of their paired samples.
double pairs_change(struct samples base, struct samples head);

// The change over several pairs of processes. Its verdict allows for all the interim analyses of
// rounds_settle and for one more, when time is up. Fewer than three rounds give an estimate alone.
struct change rounds_change(struct samples rounds, struct change_rule rule);

// Whether to stop sampling after these rounds.
bool rounds_settle(struct samples rounds, struct change_rule rule);

// The change between two independent times with 95% intervals, each with at least the relative deviation
// `least_noise`.
struct change estimates_change(struct estimate base, struct estimate head, double least_noise,
                               struct change_rule rule);

// Sets the verdict and the ratio, which is no stronger than the result's two times.
void case_set_change(struct case_result *result, struct change change);

// The worst of the cases' verdicts. A comparison with an unfinished run, or of no time at all, is at best
// inconclusive.
enum case_verdict record_verdict(const struct record *record);

// ---- Two records

struct case_time {
    const char *name;
    enum time_unit per;
    struct estimate seconds; // with the source of the speed that it came from
    const char *reason;      // NULL where it has a time
    bool has_failed;
    enum objection objection; // to a time that was measured; `reason` words it
};

struct case_times {
    LIST_OF(struct case_time);
};

// Those of `run`, `import`, `kernels` and `gate` have. A gate gives its head's.
bool record_has_times(const struct record *record);
struct case_times record_times(const struct record *record);

// What was timed: a commit, or else the binary's hash; "" where there is neither.
const char *record_revision(const struct record *record);
const char *build_revision(struct build build);

// What makes two records incomparable. `traits` is ALIKE, with SWEPT where they must have the same cases.
struct facts records_differences(const struct record *base, const struct record *head, unsigned traits);

// Adds the sides and the cases to a comparison that has its percentages. Returns how many cases
// both records have. With `shares_suffice`, the head may lack cases of the base.
int records_compare(const struct record *base, const struct record *head, bool shares_suffice,
                    struct record *comparison);

// ---- Many records

struct history_point {
    const char *revision;
    int place;            // among the history's revisions, from 1
    struct samples times; // one from each record
    double seconds;       // their median
    double level;         // the median between two change points
    double step;          // at a change point, the level over that of the revision `since`
    const char *since;    // NULL elsewhere
};

struct case_history {
    const char *name;
    enum time_unit per;
    enum source source;
    LIST(struct history_point) points;
};

// Of one machine and workload. Among gates, the change points are their own verdicts.
struct history {
    const struct record *record; // the first
    struct text_list revisions;  // in the order of their first records
    LIST(struct case_history) cases;
};

struct histories {
    LIST_OF(struct history);
};

// Those with two revisions or more.
struct histories histories_of(struct records records);

// Sets starts[i] where a new level begins with times[i]. `series` such series share the false alarms.
void change_points_find(struct samples times, int series, bool *starts);

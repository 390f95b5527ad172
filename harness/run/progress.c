// What is being measured and how long the rest will take. A terminal also gets a line that is rewritten.
#include <unistd.h>

#include "harness/run/internal.h"
#include "reports/run/run.h"

// First guesses for one thread, which the measured pace then corrects.
static const struct ceilings GUESSED = {.read_gbs = 20, .gops[ARITHMETIC_FP32] = 500};
static const double THREAD_EXPONENT = 0.85, POINT_OVERHEAD_SECONDS = 0.5;

static double guess_round_seconds(const struct progress *progress, struct point point) {
    if (!point.threads) return 0; // a server
    const struct runner *first = progress->runners.values;
    struct work work = point_work(point, first->model, first->workload->batch).total;
    struct operator_work total = work_total(&work);
    struct least_seconds least = roofline_seconds(&total, &GUESSED);
    double seconds = least.memory + least.compute;
    if (point.reuses_prefix) seconds *= 2 + (double)point.depth / point.tokens;
    return progress->runners.count * seconds / pow(point.threads, THREAD_EXPONENT);
}

static double expected_seconds(const struct progress *progress, struct point point) {
    const struct workload *workload = progress->runners.values->workload;
    double pace =
        progress->pace[point.phase] > 0 ? progress->pace[point.phase] : progress->pace[!point.phase];
    double round = guess_round_seconds(progress, point) * (pace > 0 ? pace : 1);
    double rounds = fmin(fmax(floor(workload->cell_seconds * progress->runners.count / round), LEAST_ROUNDS),
                         2 * SURE_ROUNDS);
    return POINT_OVERHEAD_SECONDS + round * (workload->repetitions ? workload->repetitions : rounds);
}

// Long sweeps are estimated from some of their points, so that the estimate itself stays cheap.
static const char *time_left_text(const struct progress *progress, double seconds_here) {
    struct points points = progress->points;
    if (!points.values->threads) return "";
    int first = progress->current + 1, stride = (points.count - first) / 64 * 2 + 1;
    double seconds = seconds_here;
    for (int index = first; index < points.count; index += stride)
        seconds += MIN(stride, points.count - index) * expected_seconds(progress, points.values[index]);
    return seconds < 100 ? kept_text(", about %.0f s left", ceil(seconds))
                         : kept_text(", about %.0f min left", seconds / 60);
}

static void show_line(const struct progress *progress, const char *state, const char *end) {
    fprintf(stderr, "%s[%d/%d] %s: %s%s", isatty(STDERR_FILENO) ? "\r\033[K" : "", progress->current + 1,
            progress->points.count, key_text(point_key(progress->points.values[progress->current], 0)), state,
            end);
}

static void show_live_line(const struct progress *progress, int rounds) {
    if (!isatty(STDERR_FILENO)) return;
    struct point point = progress->points.values[progress->current];
    double left_here = fmax(expected_seconds(progress, point) - (clock_seconds() - progress->point_start), 0);
    show_line(progress, kept_text("sample %d", rounds + 1), time_left_text(progress, left_here));
}

void progress_begin_point(struct progress *progress, int index) {
    progress->current = index;
    progress->point_start = clock_seconds();
    show_live_line(progress, 0);
}

void progress_round_done(struct progress *progress, int rounds, double round_seconds) {
    struct point point = progress->points.values[progress->current];
    progress->pace[point.phase] = round_seconds / guess_round_seconds(progress, point);
    show_live_line(progress, rounds);
}

void progress_end_point(const struct progress *progress, const struct cell *first_cell) {
    bool is_last = progress->current + 1 == progress->points.count;
    show_line(progress,
              cell_is_ok(first_cell) ? kept_text("%s tok/s", number_text(first_cell->tok_s.median))
                                     : cell_status_names[first_cell->status],
              kept_text("%s\n", is_last ? "" : time_left_text(progress, 0)));
}

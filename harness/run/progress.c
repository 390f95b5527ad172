#include "harness/run/progress.h"

#include <math.h>
#include <stdarg.h>
#include <unistd.h>

#include "harness/run/measure.h"
#include "reports/cells.h"
#include "results/record.h"
#include "runtime/runtime.h"

// First guesses for one thread, which the measured pace then corrects.
static const double BYTES_PER_SECOND = 20e9, OPERATIONS_PER_SECOND = 500e9, THREAD_EXPONENT = 0.85;
static const double POINT_OVERHEAD_SECONDS = 0.5;

static void clear_line(struct progress *progress) {
    if (progress->line_is_open) fputs("\r\033[K", stderr);
    progress->line_is_open = false;
}

void progress_say(struct progress *progress, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    clear_line(progress);
    text_write(text, TABLE_TERMINAL, stderr);
    fputc('\n', stderr);
}

static double guess_round_seconds(const struct progress *progress, struct point point) {
    struct work work = point_work(point, progress->model, progress->workload->batch);
    struct operator_work total = work_total(&work);
    double seconds = total.bytes / BYTES_PER_SECOND + operations_of(total) / OPERATIONS_PER_SECOND;
    if (point.reuses_prefix) seconds *= 2 + (double)point.depth / point.tokens;
    return progress->contenders * seconds / pow(point.threads, THREAD_EXPONENT);
}

static double expected_seconds(const struct progress *progress, struct point point) {
    const struct workload *workload = progress->workload;
    double pace =
        progress->pace[point.phase] > 0 ? progress->pace[point.phase] : progress->pace[!point.phase];
    double round = guess_round_seconds(progress, point) * (pace > 0 ? pace : 1);
    double rounds = fmin(fmax(floor(workload->cell_seconds * progress->contenders / round), LEAST_ROUNDS),
                         2 * SURE_ROUNDS);
    return POINT_OVERHEAD_SECONDS + round * (workload->repetitions ? workload->repetitions : rounds);
}

// Long sweeps are estimated from some of their points, so that the estimate itself stays cheap.
static double seconds_left(const struct progress *progress, int first) {
    int count = progress->points.count - first, stride = count / 64 * 2 + 1;
    double seconds = 0;
    for (int index = first; index < progress->points.count; index += stride)
        seconds += MIN(stride, progress->points.count - index) *
                   expected_seconds(progress, progress->points.values[index]);
    return seconds;
}

static struct short_text time_left_text(double seconds) {
    struct short_text out;
    if (seconds < 100)
        snprintf(out.text, sizeof out.text, "about %.0f s left", ceil(seconds));
    else
        snprintf(out.text, sizeof out.text, "about %.0f min left", seconds / 60);
    return out;
}

static void show_live_line(struct progress *progress, int rounds) {
    if (!isatty(STDERR_FILENO)) return;
    struct point point = progress->points.values[progress->current];
    double left_here = fmax(expected_seconds(progress, point) - (clock_seconds() - progress->point_start), 0);
    json_t *cell = point_describe(point);
    clear_line(progress);
    fprintf(stderr, "[%d/%d] %s: sample %d, %s", progress->current + 1, progress->points.count,
            cell_place_text(cell).text, rounds + 1,
            time_left_text(left_here + seconds_left(progress, progress->current + 1)).text);
    progress->line_is_open = true;
    json_decref(cell);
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

void progress_end_point(struct progress *progress, const json_t *first_cell) {
    bool is_ok = cell_is_ok(first_cell), is_last = progress->current + 1 == progress->points.count;
    progress_say(progress, "[%d/%d] %s: %s%s%s%s", progress->current + 1, progress->points.count,
                 cell_place_text(first_cell).text,
                 is_ok ? number_text(field_number(first_cell, "tok_s.median")).text
                       : field_text(first_cell, "status"),
                 is_ok ? " tok/s" : "", is_last ? "" : ", ",
                 is_last ? "" : time_left_text(seconds_left(progress, progress->current + 1)).text);
}

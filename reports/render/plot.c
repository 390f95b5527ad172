// Plots as gnuplot scripts, and their SVG in a page.
#include <ctype.h>

#include "common/process.h"
#include "reports/render/render.h"

enum { MOST_TICKS = 12 }; // that fit side by side

static const struct {
    const char *drawing, *symbol;
} styles[] = {
    [PLOT_MEASURED] = {"linespoints lw 2 pt 7 ps 0.6", "&#9679;"},
    [PLOT_MODELLED] = {"linespoints lw 2 dt 2 pt 6 ps 0.8", "&#9675;"},
    [PLOT_PUBLISHED] = {"linespoints lw 1 dt 4 pt 13 ps 0.8", "&#9670;"},
    [PLOT_POINTS] = {"points pt 7 ps 0.7", "&#9679;"},
    [PLOT_CEILING] = {"lines lw 2 dt 3", "&#8943;"},
};

// gnuplot runs what stands between backticks and expands what follows an at sign.
static const char *harmless_copy(const char *text) {
    char *copy = kept_text("%s", text ? text : "");
    for (char *at = copy; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr(" .,:/()%+-_", *at)) *at = ' ';
    return copy;
}

enum plot_style plot_style_of(enum source source) {
    return source == SOURCE_MEASURED    ? PLOT_MEASURED
           : source == SOURCE_PUBLISHED ? PLOT_PUBLISHED
                                        : PLOT_MODELLED;
}

struct plot_series *plot_add_series(struct plot *plot, enum plot_style style, const char *name_format, ...) {
    va_list arguments;
    va_start(arguments, name_format);
    const char *name = kept_text_v(name_format, arguments);
    va_end(arguments);
    return LIST_ADD(plot->series, {name, style, .colour = plot->series.count});
}

void plot_add_point(struct plot *plot, struct plot_point point) {
    if (!isfinite(point.x) || !isfinite(point.y)) return;
    if ((plot->x.is_logarithmic && point.x <= 0) || (plot->y.is_logarithmic && point.y <= 0)) return;
    struct plot_series *series = &plot->series.values[plot->series.count - 1];
    point.label = harmless_copy(point.label);
    struct plot_point *at = LIST_ADD(series->points, point);
    for (; at > series->points.values && at[-1].x > point.x; at--) at[0] = at[-1];
    *at = point;
}

// The least x above `floor`; INFINITY where there is none.
static double next_x(const struct plot *plot, double floor) {
    double least = INFINITY;
    FOR_EACH (series, plot->series)
        FOR_EACH (point, series->points)
            if (point->x > floor) least = fmin(least, point->x);
    return least;
}

static void write_x_range(const struct plot *plot, FILE *script) {
    double (*scale)(double) = plot->x.is_logarithmic ? log : fabs;
    double first = next_x(plot, -INFINITY), last = first;
    FOR_EACH (series, plot->series)
        FOR_EACH (point, series->points) last = fmax(last, point->x);
    double span = last > first ? scale(last) - scale(first) : 1, margin = span / 20;
    if (plot->x.is_logarithmic)
        fprintf(script, "set xrange [%g:%g]\n", first / exp(margin), last * exp(margin));
    else
        fprintf(script, "set xrange [%.9g:%.9g]\n", first - margin, last + margin);
    if (!plot->x.ticks_at_points) return;

    fprintf(script, "unset mxtics\nset xtics ('%s' %.9g", count_text(first), first);
    double ticked = first, x = first;
    while (isfinite(x = next_x(plot, x))) {
        if (scale(x) - scale(ticked) < span / MOST_TICKS) continue;
        fprintf(script, ", '%s' %.9g", count_text(x), x);
        ticked = x;
    }
    fputs(")\n", script);
}

// The interval of two samples can be huge. It runs off the top rather than flatten every line.
static void write_linear_y_range(const struct plot *plot, FILE *script) {
    double highest = 0, reach = 0;
    FOR_EACH (series, plot->series)
        FOR_EACH (point, series->points) {
            highest = fmax(highest, point->y);
            reach = fmax(reach, point->high);
        }
    double top = 1.05 * fmax(highest, fmin(reach, 1.5 * highest));
    fprintf(script, "set clip two\nset yrange [0:%.9g]\n", top > 0 ? top : 1);
}

static void write_axis(struct plot_axis axis, char name, FILE *script) {
    bool is_x = name == 'x';
    fprintf(script, "set %clabel '%s' offset %s tc rgb '#57606a'\n", name, harmless_copy(axis.label),
            is_x ? "0,0.9" : "1.5,0");
    fprintf(script, "set %ctics nomirror out scale 0.5 offset %s tc rgb '#57606a'\n", name,
            is_x ? "0,0.4" : "0.5,0");
    if (axis.is_logarithmic) fprintf(script, "set logscale %c\nset format %c '%%g'\n", name, name);
}

// Writes the series' data, and adds the clauses that draw it.
static void write_series(const struct plot_series *series, int number, struct text_list *drawings,
                         FILE *script) {
    bool has_intervals = false, has_labels = false;
    fprintf(script, "$series%d << END\n", number);
    FOR_EACH (point, series->points) {
        bool has_interval = point->high > point->low;
        fprintf(script, "%.9g %.9g %.9g %.9g \"%s\"\n", point->x, point->y,
                has_interval ? point->low : point->y, has_interval ? point->high : point->y, point->label);
        has_intervals |= has_interval;
        has_labels |= *point->label != '\0';
    }
    fputs("END\n", script);

    const char *colour = page_colour(series->colour);
    text_list_add(drawings, "$series%d using 1:2 with %s lc rgb '%s'", number, styles[series->style].drawing,
                  colour);
    if (has_intervals) // not yerrorbars, which blank the point
        text_list_add(
            drawings,
            "$series%d using 1:3:(0):($4-$3) with vectors heads size screen 0.008,90 fixed lc rgb '%s'",
            number, colour);
    if (has_labels)
        text_list_add(drawings, "$series%d using 1:2:5 with labels offset 0,0.8 font ',10' tc rgb '%s'",
                      number, colour);
}

static const char *make_script(const struct plot *plot) {
    struct text_stream script;
    fputs("reset session\nset terminal svg size 440,290 dynamic noenhanced font 'sans-serif,13'\n"
          "unset key\nset border 3 lc rgb '#8c959f'\nset grid ytics lt 1 lc rgb '#e4e8ec'\n",
          text_stream_open(&script));
    write_axis(plot->x, 'x', script.file);
    write_axis(plot->y, 'y', script.file);
    write_x_range(plot, script.file);
    if (!plot->y.is_logarithmic) write_linear_y_range(plot, script.file);
    struct text_list drawings = {0};
    FOR_EACH (series, plot->series)
        if (series->points.count)
            write_series(series, (int)(series - plot->series.values), &drawings, script.file);
    fprintf(script.file, "plot %s, NaN\n", text_list_join(drawings, ", "));
    return text_stream_finish(&script);
}

void page_plot(struct page *page, const struct plot *plot) {
    if (page->format != TABLE_HTML || !isfinite(next_x(plot, -INFINITY))) return;
    fputs("<figure>", page->file);
    page_text(page, "figcaption", "%s", plot->title);
    LIST_ADD(page->plots, {ftell(page->file), make_script(plot)});
    fputs("<ul class=legend>", page->file);
    FOR_EACH (series, plot->series) {
        if (!series->points.count || !*series->name) continue;
        fprintf(page->file, "<li><b style='color:%s'>%s</b>", page_colour(series->colour),
                styles[series->style].symbol);
        page_text(page, "span", "%s", series->name);
    }
    fputs("</ul></figure>\n", page->file);
}

// Leaves out the <title> elements, which browsers would show as tooltips such as "gnuplot_plot_1".
static void write_svg(const char *svg, const char *svg_end, FILE *file) {
    for (const char *title = NULL, *end = NULL;
         (title = strstr(svg, "<title>")) && (end = strstr(title, "</title>")) && end < svg_end;
         svg = end + strlen("</title>"))
        fwrite(svg, 1, title - svg, file);
    fwrite(svg, 1, svg_end - svg, file);
}

bool plots_insert(const struct page *page, const char *text, FILE *file, struct error *error) {
    struct text_list scripts = {0};
    FOR_EACH (plot, page->plots) LIST_ADD(scripts, plot->script);
    struct process gnuplot = {.arguments = TEXTS("gnuplot", "--default-settings"),
                              .input = text_list_join(scripts, "")};
    struct process_output output = {0};
    error_set(error, STATUS_FAILED, "it drew nothing");
    if (scripts.count) process_run(gnuplot, &output, error);

    const char *svg = output.out;
    size_t written = 0;
    FOR_EACH (plot, page->plots) {
        written += fwrite(text + written, 1, plot->at - written, file);
        const char *start = svg ? strstr(svg, "<svg") : NULL;
        svg = start ? strstr(start, "</svg>") : NULL;
        if (svg)
            write_svg(start, svg + strlen("</svg>"), file);
        else
            page_text(&(struct page){.file = file, .format = TABLE_HTML}, "p class=warning",
                      "This plot needs gnuplot: %s", error->message);
    }
    fputs(text + written, file);
    bool is_complete = svg || !scripts.count;
    process_output_free(&output);
    return is_complete;
}

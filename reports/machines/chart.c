// The comparison of machines as one SVG file.
#include "reports/machines/machines.h"

// In pixels. A row is a name, then for each phase a number and its bar.
enum { MARGIN = 20, LINE = 28, BAR_HEIGHT = 18, BAR = 210, NUMBER = 56, LETTER = 7, LEAST_NAME = 220 };

struct chart {
    FILE *file;
    struct panel panel;
    int name_width, y;
};

static void write_text(const struct chart *chart, int x, const char *style, const char *text) {
    fprintf(chart->file, "<text x='%d' y='%d' %s>", x, chart->y, style);
    text_write(text, TABLE_HTML, chart->file);
    fputs("</text>\n", chart->file);
}

// As in the page: solid is measured, hatched modelled, and dotted published.
static void write_bar(const struct chart *chart, int x, double width, int colour, enum source source) {
    fprintf(chart->file, "<rect x='%d' y='%d' width='%.1f' height='%d' stroke='%s' ", x, chart->y - 14, width,
            BAR_HEIGHT, page_colour(colour));
    if (source == SOURCE_MODELLED)
        fprintf(chart->file, "fill='url(#hatch%d)'/>\n", colour);
    else if (source == SOURCE_PUBLISHED)
        fprintf(chart->file, "fill='%s' fill-opacity='.25' stroke-width='2' stroke-dasharray='2'/>\n",
                page_colour(colour));
    else
        fprintf(chart->file, "fill='%s'/>\n", page_colour(colour));
}

static void write_range(const struct chart *chart, double from, double to) {
    fprintf(chart->file, "<path d='M%.1f %dv8m0-4H%.1fm0-4v8' stroke='#1f2328' stroke-width='1.5'/>\n", from,
            chart->y - 9, to);
}

static int column_of(const struct chart *chart, enum phase phase) {
    return MARGIN + chart->name_width + (int)phase * (NUMBER + BAR + MARGIN);
}

static void write_speed(const struct chart *chart, struct series_list engine, const struct series *series,
                        enum phase phase) {
    const struct cell *cell = series_cell(series, chart->panel.keys[phase]);
    int x = column_of(chart, phase);
    write_text(chart, x, cell ? "" : "fill='#57606a'",
               cell ? estimate_text(cell->tok_s, number_text) : "no comparable figure");
    if (!cell) return;
    double top = 0;
    FOR_EACH (other, engine) {
        const struct cell *rival = series_cell(*other, chart->panel.keys[phase]);
        if (rival) top = fmax(top, fmax(rival->tok_s.median, rival->tok_s.high));
    }
    x += NUMBER;
    struct estimate width = estimate_scaled(cell->tok_s, BAR / top);
    write_bar(chart, x, width.median, vendor_colour(series->vendor), width.source);
    if (width.high > width.low) write_range(chart, x + width.low, x + width.high);
}

// Each vendor's machines stand together, and those of none last.
static void write_engine(struct chart *chart, struct series_list engine) {
    chart->y += LINE + LINE / 4;
    write_text(chart, MARGIN, "font-weight='600'", engine.values[0]->contender->engine.name);
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        write_text(chart, column_of(chart, phase), "font-weight='600'",
                   common_key_text(chart->panel.keys[phase]));
    for (unsigned vendor = 1; vendor <= VENDOR_COUNT; vendor++)
        FOR_EACH (series, engine) {
            if ((*series)->vendor != vendor % VENDOR_COUNT) continue;
            chart->y += LINE;
            write_text(chart, MARGIN, "", panel_name(&chart->panel, *series));
            for (int phase = 0; phase < PHASE_COUNT; phase++) write_speed(chart, engine, *series, phase);
        }
}

static void write_legend(struct chart *chart) {
    enum { SWATCH = 26, VENDOR_STEP = 80, SOURCE_STEP = 122 };
    static const enum source sources[] = {SOURCE_MEASURED, SOURCE_MODELLED, SOURCE_PUBLISHED};
    chart->y += LINE + LINE / 2;
    int x = MARGIN;
    for (int vendor = VENDOR_INTEL; vendor < VENDOR_COUNT; vendor++, x += VENDOR_STEP) {
        write_bar(chart, x, BAR_HEIGHT, vendor_colour(vendor), SOURCE_MEASURED);
        write_text(chart, x + SWATCH, "", vendor_names[vendor]);
    }
    for (int index = 0; index < COUNT_OF(sources); index++, x += SOURCE_STEP) {
        const char *mark = mark_of(sources[index]);
        write_bar(chart, x, SWATCH, vendor_colour(VENDOR_UNKNOWN), sources[index]);
        write_text(chart, x + SWATCH + 6, "",
                   kept_text("%s%s%s", mark, *mark ? " " : "", source_names[sources[index]]));
    }
    write_range(chart, x, x + SWATCH);
    write_text(chart, x + SWATCH + 6, "", "range");
}

// The background is opaque, so that it reads on a dark page too.
void chart_write(struct series_list workload, FILE *file) {
    struct text_stream body;
    struct chart chart = {text_stream_open(&body), panel_of(workload, false), LEAST_NAME, MARGIN + LINE / 2};
    FOR_EACH (series, chart.panel.all)
        chart.name_width =
            MAX(chart.name_width, LETTER * (int)strlen(panel_name(&chart.panel, *series)) + 2 * MARGIN);
    for (int vendor = 0; vendor < VENDOR_COUNT; vendor++)
        fprintf(chart.file,
                "<pattern id='hatch%d' width='6' height='6' patternUnits='userSpaceOnUse' "
                "patternTransform='rotate(45)'><rect width='1.5' height='6' fill='%s'/></pattern>\n",
                vendor_colour(vendor), page_colour(vendor_colour(vendor)));
    write_text(&chart, MARGIN, "font-size='18' font-weight='600'",
               kept_text("%s, in tokens a second", workload_text(*chart.panel.all.values)));
    FOR_EACH (engine, chart.panel.engines)
        if (!panel_is_headroom(&chart.panel, *engine)) write_engine(&chart, *engine);
    write_legend(&chart);

    int width = column_of(&chart, PHASE_COUNT), height = chart.y + MARGIN;
    fprintf(file,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
            "font-family='Helvetica, Arial, sans-serif' font-size='14' fill='#1f2328'>\n"
            "<rect width='100%%' height='100%%' rx='8' fill='#fff'/>\n%s</svg>\n",
            width, height, width, height, text_stream_finish(&body));
}

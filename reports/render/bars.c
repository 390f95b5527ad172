// Bars drawn in HTML and CSS.
#include "reports/render/render.h"

static void write_bar(struct page *page, struct stacked_bar bar, int part_count) {
    double sum = 0;
    for (int part = 0; part < part_count; part++) sum += bar.parts[part] > 0 ? bar.parts[part] : 0;
    page_text(page, "span", "%s", bar.label);
    fputs("<div class=bar>", page->file);
    for (int part = 0; part < part_count; part++) {
        double percent = 100 * bar.parts[part] / sum;
        if (!(percent > 0)) continue;
        fprintf(page->file, "<i style='width:%.2f%%;background:%s'>", percent, page_colour(part));
        if (percent >= 10) fprintf(page->file, "%.0f%%", percent);
        fputs("</i>", page->file);
    }
    fputs("</div>", page->file);
    page_text(page, "span class=number", "%s", bar.total);
}

void page_stacked_bars(struct page *page, const char *const *part_names, int part_count,
                       const struct stacked_bar *bars, int bar_count) {
    if (page->format != TABLE_HTML) return;
    fputs("<figure><div class=bars>\n", page->file);
    for (int index = 0; index < bar_count; index++) write_bar(page, bars[index], part_count);
    fputs("</div><ul class=legend>", page->file);
    for (int part = 0; part < part_count; part++) {
        fprintf(page->file, "<li><b style='color:%s'>&#9632;</b>", page_colour(part));
        page_text(page, "span", "%s", part_names[part]);
    }
    fputs("</ul></figure>\n", page->file);
}

static void write_range_bar(struct page *page, const struct range_bar *bar, double top, unit_text *unit) {
    struct estimate percent = estimate_scaled(bar->estimate, 100 / top);
    page_text(page, "span", "%s", bar->label);
    fprintf(page->file, "<div class=range><i class=%s style='width:%.2f%%;color:%s'></i>",
            source_names[*mark_of(percent.source) ? percent.source : SOURCE_MEASURED], percent.median,
            page_colour(vendor_colour(bar->vendor)));
    if (percent.high > percent.low)
        fprintf(page->file, "<u style='left:%.2f%%;width:%.2f%%'></u>", percent.low,
                fmin(percent.high, 100) - percent.low);
    fputs("</div>", page->file);
    page_text(page, "span class=number", "%s", estimate_text(bar->estimate, unit));
}

void page_range_bars(struct page *page, const char *title, struct range_bars bars, unit_text *unit) {
    double highest = 0, reach = 0;
    FOR_EACH (bar, bars) {
        highest = fmax(highest, bar->estimate.median);
        reach = fmax(reach, bar->estimate.high);
    }
    if (highest == 0 || page->format != TABLE_HTML) return;
    fputs("<figure>", page->file);
    page_text(page, "figcaption", "%s", title);
    fputs("<div class='bars ranges'>\n", page->file);
    const char *group = "";
    FOR_EACH (bar, bars) {
        if (!bar->estimate.source || !(bar->estimate.median >= 0)) continue;
        if (!text_equals(bar->group, group)) page_text(page, "b", "%s", group = bar->group);
        write_range_bar(page, bar, fmax(highest, fmin(reach, 3 * highest)), unit);
    }
    fputs("</div></figure>\n", page->file);
}

void page_range_legend(struct page *page) {
    static const enum source fills[] = {SOURCE_MEASURED, SOURCE_MODELLED, SOURCE_PUBLISHED};
    if (page->format != TABLE_HTML) return;
    fputs("<ul class=legend>", page->file);
    for (int vendor = VENDOR_INTEL; vendor < VENDOR_COUNT; vendor++)
        fprintf(page->file, "<li><b style='color:%s'>&#9632;</b>%s", page_colour(vendor_colour(vendor)),
                vendor_names[vendor]);
    for (int index = 0; index < COUNT_OF(fills); index++)
        fprintf(page->file, "<li><i class=%s></i>%s", source_names[fills[index]], source_names[fills[index]]);
    fputs("<li><u></u>range</ul>\n", page->file);
}

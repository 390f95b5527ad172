#include "reports/explain/explain.h"

static const char *memory_text(struct diagnosis found, const char *remark) {
    if (found.is_unsteady)
        return kept_text(
            "Limited by memory: it reads %.1f GB/s. A loop that only reads got %.1f beside it, so "
            "this machine's bandwidth is unsteady.",
            found.gbs, found.ceiling_gbs);
    const char *advice =
        found.is_cached
            ? "Caches serve much of this small model, so a larger one will read more slowly."
            : "More bandwidth or a smaller quantisation would speed it up; more arithmetic would not.";
    return kept_text("Limited by memory: it reads %.1f GB/s of the %.1f that these cores can. %s%s",
                     found.gbs, found.ceiling_gbs, advice, remark);
}

const char *diagnosis_text(struct diagnosis found) {
    const char *remark = found.has_slack ? " Better software or a quieter machine would gain much too." : "";
    switch (found.bound) {
    case BOUND_MEMORY: return memory_text(found, remark);
    case BOUND_COMPUTE:
        return kept_text("Limited by arithmetic: it runs at %.0f%% of these cores' peak. More cores, higher "
                         "clocks or wider vector units would speed it up; faster memory would not.%s",
                         100 * found.peak_share, remark);
    case BOUND_COORDINATION:
        return kept_text("Limited by coordination: threads wait for each other %.0f%% of the time. Use fewer "
                         "threads, or keep other work off these cores; faster hardware would help little.",
                         100 * found.waiting_share);
    case BOUND_ENGINE:
        return kept_text("Limited by the software: it reaches only %.0f%% of what this hardware allows%s. A "
                         "better engine would gain more than a better machine.",
                         100 * found.ceiling_share,
                         found.worst == OPERATOR_COUNT
                             ? ""
                             : kept_text(", and loses most in the %s", operator_names[found.worst]));
    default: return "No diagnosis: too little memory was free to measure the read ceiling.";
    }
}

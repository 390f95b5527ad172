#include "probes/socket_event.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/runtime.h"

// `format` is such as "config:0-7,32-35": the value's bits fill those ranges from the lowest.
static bool deposit(char *format, uint64_t value, struct socket_encoding *encoding) {
    static const char *const fields[] = {"config", "config1", "config2"};
    const char *name = strsep(&format, ":");
    int field = 0;
    while (field < COUNT_OF(fields) && strcmp(fields[field], name) != 0) field++;
    if (field == COUNT_OF(fields)) return false;
    for (char *range; (range = strsep(&format, ","));) {
        unsigned long first = strtoul(range, &range, 10),
                      last = *range ? strtoul(range + 1, NULL, 10) : first;
        for (unsigned long bit = first; bit <= last && bit < 64; bit++, value >>= 1)
            encoding->configs[field] |= (value & 1) << bit;
    }
    return value == 0;
}

bool socket_event_encode(const char *folder, const char *terms, struct socket_encoding *encoding) {
    double type = system_number("%s/type", folder);
    if (isnan(type)) return false;
    *encoding = (struct socket_encoding){.type = (uint32_t)type};
    struct system_text list = system_read("%s/events/%s", folder, terms);
    if (!list.found) snprintf(list.text, sizeof list.text, "%s", terms);
    for (char *rest = list.text, *term; (term = strsep(&rest, ","));) {
        struct system_text format = system_read("%s/format/%s", folder, strsep(&term, "="));
        if (!deposit(format.text, term ? strtoull(term, NULL, 0) : 1, encoding)) return false;
    }
    return true;
}

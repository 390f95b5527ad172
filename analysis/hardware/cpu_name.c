// A CPU as people write it, with its sockets and whatever else stands beside it.
#include <stdlib.h>

#include "analysis/hardware/hardware.h"

#define COUNT "([1-9]|1[0-6])"
#define TIMES "(x|\\*|\u00d7)"
#define SOCKETS "[ -]?(sockets?|cpus?|processors?|way)"
#define NUMBER_WORD "(single|one|dual|two|quad|four)"

// Puts a space in place of the first match of `pattern` that stands as whole words, and returns that match.
static const char *take_words(char **text, const char *pattern) {
    const char *found = text_match(*text, kept_text("[^a-z0-9.](%s)[^a-z0-9.]", pattern));
    if (!found) return NULL;
    const char *before = text_match(*text, kept_text("^(.*[^a-z0-9.])(%s)[^a-z0-9.]", pattern));
    found = text_match(*text + strlen(before), kept_text("^(%s)[^a-z0-9.]", pattern));
    *text = kept_text("%s %s", before, *text + strlen(before) + strlen(found));
    return found;
}

static int count_in(const char *words) {
    const char *digits = strpbrk(words, "0123456789");
    if (digits) return (int)strtol(digits, NULL, 10);
    return text_match(words, "^(single|one)") ? 1 : text_match(words, "^(dual|two)") ? 2 : 4;
}

// 0 where the text gives none. A second count that differs is left in the text.
static int take_sockets(char **text) {
    static const char FORMS[] =
        COUNT " ?" TIMES "|" TIMES " ?" COUNT "|[1248][ps]|" COUNT SOCKETS "|" NUMBER_WORD "(" SOCKETS ")?";
    int sockets = 0;
    for (char *rest = *text;; *text = rest) {
        const char *words = take_words(&rest, FORMS);
        if (!words || (sockets && count_in(words) != sockets)) return sockets;
        sockets = count_in(words);
    }
}

// With a space at each end, and between the count and the name in "2xEPYC" and "9554x2". Words such as
// "dual-channel" and "2x 48GB" are joined up, since they count no sockets.
static char *spaced(const char *text) {
    char *plain = text_lower(kept_text(" %.200s ", text));
    const char *before = text_match(plain, "^( +[0-9]{1,2}x)[a-z0-9]");
    if (!before) before = text_match(plain, "^(.*[0-9]{3}[a-z+]?)(x|\u00d7)[0-9] +$");
    if (before) plain = kept_text("%s %s", before, plain + strlen(before));
    before = text_match(plain, "^( +[0-9]{1,2} ?(\\*|\u00d7))");
    if (!before) before = text_match(plain, "^(.*[a-z0-9+])\\* ?[0-9] +$");
    if (before) plain = kept_text("%s %s", before, plain + strlen(before));
    before = text_match(plain, "^( +[1248]) (amd|intel|epyc|xeon)"); // "2 EPYC 9654"
    if (before) plain = kept_text("%sx%s", before, plain + strlen(before));
    while ((before =
                text_match(plain, "^(.*(dual|quad|single|[0-9] ?x))[ -](channel|core|rtx|gpu|[0-9]+ ?gi?b)")))
        plain[strlen(before)] = '.';
    return plain;
}

int sockets_named(const char *text) { return take_sockets(&(char *){spaced(text)}); }

// What a CPU's full name, or that of the VM which has it, adds to the catalogue's.
static const char DECORATIONS[] =
    "amd|intel|aws|amazon|google|azure|microsoft|ampere|nvidia|alibaba|epyc|xeon|ryzen( [3579])?|threadripper|tr|"
    "pro|core|i[3579]|platinum|gold|silver|scalable|processors?|cpus?|server|r|tm|c|vm|es|qs|"
    "engineering sample|turin|genoa(-x)?|bergamo|milan(-x)?|rome|zen ?[1-5]c?|(sapphire|emerald|granite) rapids|"
    "(ice|cascade|sky) ?lake|[0-9]+(st|nd|rd|th) gen|xeon 6|[0-9.]+ ?ghz|[0-9]+ ?(w|t|threads|vcpus?)|"
    "(w/|with) radeon( [0-9]+[sm]| graphics)|[a-z][0-9][a-z]*\\.[a-z0-9-]+|[a-z0-9]+-(standard|[0-9]+c)-[a-z0-9-]+";

// The text without the catalogue's names for the CPU.
static char *without_name(char *text, const struct cpu_spec *cpu) {
    const char *names[] = {cpu->title, cpu->name, cpu->match};
    for (int index = 0; index < 2 * COUNT_OF(names); index++) {
        const char *name = kept_text("%s%s", names[index / 2], index % 2 ? "" : "p");
        const char *end = *names[index / 2] ? name_find(text, name) : NULL, *start = text;
        if (!end) continue;
        while (name_find(start + 1, name) == end) start++;
        return kept_text("%.*s %s", (int)(start - text), text, end);
    }
    return text;
}

struct cpu_name cpu_name_read(struct cpu_catalogue catalogue, const char *text) {
    char *rest = spaced(text);
    struct cpu_name name = {.sockets = take_sockets(&rest)};
    name.cpu = cpu_search(catalogue, rest);
    if (name.cpu) {
        rest = without_name(rest, name.cpu);
        // The count of cores says nothing new where it is that of one socket, or of all.
        take_words(&rest, kept_text("(%d|%d)[ -]?(c|cores?)", name.cpu->cores,
                                    name.cpu->cores * MAX(1, name.sockets)));
    }
    const char *other_cores = take_words(&rest, "[0-9]+[ -]?(c|cores?) ?[,)/ ]");
    while (take_words(&rest, DECORATIONS)) continue;
    struct text_list words = {0};
    if (other_cores) rest = kept_text("%s %s", other_cores, rest);
    while (rest) {
        const char *word = strsep(&rest, " ()[],/@");
        if (text_match(word, "[a-z0-9]")) LIST_ADD(words, word);
    }
    name.unread = text_list_join(words, " ");
    name.names_gpu =
        text_match(name.unread, "gpu|[rg]tx|radeon|geforce|tesla|instinct|cuda|"
                                "(^| |x)([345]0[6-9]0|[ahvb][12]00|a[456]000|l40s?|mi[0-9]+x?)( |$)");
    return name;
}

const struct cpu_spec *cpu_find(struct cpu_catalogue catalogue, const char *text, struct error *error) {
    struct cpu_name name = cpu_name_read(catalogue, text);
    if (name.cpu) return name.cpu;
    struct text_list names = {0};
    FOR_EACH (cpu, catalogue) LIST_ADD(names, cpu->name);
    const char *family = text_match(text, "(epyc|xeon|ryzen|threadripper)");
    const char *suggestion = name_suggestion(text, names);
    if (!*suggestion)
        suggestion = name_suggestion(kept_text("%s %s", family ? family : "", name.unread), names);
    error_set(error, STATUS_BAD_INPUT,
              "unknown CPU '%.60s'%s (see `moebench predict --list`; --cpus FILE adds more)", text,
              suggestion);
    return NULL;
}

const struct cpu_spec *cpu_read(struct cpu_catalogue catalogue, const char *text,
                                struct machine_config *config, struct error *error) {
    struct cpu_name name = cpu_name_read(catalogue, text);
    if (!name.cpu) return cpu_find(catalogue, text, error);
    const char *own_name = name.cpu->name;
    if (*name.unread)
        error_set(
            error, STATUS_BAD_INPUT, "'%.80s' is the %s and '%.60s', which %s%s", text, own_name, name.unread,
            name.names_gpu ? "is a GPU; only CPUs are modelled"
                           : "is not understood; give the CPU and its sockets alone",
            name_find(text, own_name) ? ""
                                      : name_suggestion(text, (struct text_list){1, .values = &own_name}));
    else if (name.sockets && config->sockets && name.sockets != config->sockets)
        error_set(error, STATUS_BAD_INPUT, "'%.80s' disagrees with the sockets, which are given as %d", text,
                  config->sockets);
    else
        return config->sockets = MAX(config->sockets, name.sockets), name.cpu;
    return NULL;
}

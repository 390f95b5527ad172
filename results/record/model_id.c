// Which model a name means.
#include <ctype.h>
#include <regex.h>
#include <stdlib.h>

#include "results/record/record.h"

// Cuts `text` where the pattern first matches, and returns its first group; NULL where it does not match.
static char *cut_at(char *text, const char *pattern) {
    regex_t compiled;
    regmatch_t match[2];
    if (regcomp(&compiled, pattern, REG_EXTENDED) != 0) abort();
    bool is_found = regexec(&compiled, text, 2, match, 0) == 0;
    regfree(&compiled);
    if (!is_found) return NULL;
    char *group = kept_text("%.*s", (int)(match[1].rm_eo - match[1].rm_so), text + match[1].rm_so);
    text[match[0].rm_so] = '\0';
    return group;
}

struct model_id model_id_parse(const char *name) {
    char *base = kept_text("%.500s", name);
    for (char *at = base; *at; at++) *at = (char)tolower((unsigned char)*at);
    struct model_id id = {.base = base};
    char *cut = cut_at(base, " \\(([0-9]{1,5} of [0-9]{1,5}) layers\\)$");
    if (cut) {
        id.layers_run = (int)strtol(cut, &cut, 10);
        id.layers = (int)strtol(cut + strlen(" of "), NULL, 10);
    }
    cut_at(base, "(-00001-of-|\\.gguf)");
    id.quant = cut_at(base, "[-_.: ]((ud-)?([it]?q[1-8]([-_][a-z0-9]{1,3})*|b?f16|f32|mxfp4(_moe)?|"
                            "fp(8|16|32)|int[48]|w8a8|awq))$");
    if (!id.quant) id.quant = "";
    return id;
}

static const char *past_punctuation(const char *text) {
    while (*text && !isalnum((unsigned char)*text) && !(*text & 0x80)) text++;
    return text;
}

static bool are_spelt_alike(const char *one, const char *other) {
    while (*(one = past_punctuation(one)) == *(other = past_punctuation(other)) && *one) one++, other++;
    return *one == *other;
}

bool same_base_model(struct model_id one, struct model_id other) {
    return are_spelt_alike(one.base, other.base);
}

bool same_model(struct model_id one, struct model_id other) {
    bool is_cut = model_is_cut(one) || model_is_cut(other);
    return same_base_model(one, other) && are_spelt_alike(one.quant, other.quant) &&
           (!is_cut || one.layers_run == other.layers_run);
}

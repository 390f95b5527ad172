#include "kernels/select/isas.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The `length` characters at `text`.
struct substring {
    const char *text;
    int length;
};

static bool is_word(struct substring word, const char *text) {
    return (int)strlen(text) == word.length && strncmp(word.text, text, word.length) == 0;
}

static bool take_count(struct isa_choice *choice, struct substring value, struct error *error) {
    char *end;
    long count = strtol(value.text, &end, 10);
    if (is_word(value, "never"))
        count = NEVER;
    else if (end != value.text + value.length || count < 1 || count > NEVER)
        return FAIL(error, STATUS_BAD_INPUT, "the ISA choice '%s' takes a count from 1 or never, not '%.*s'",
                    choice->name, value.length, value.text);
    choice->value = (int)count;
    return true;
}

static bool take_word(struct isa_choice *choice, struct substring value, struct error *error) {
    choice->value = is_word(value, choice->words[1]);
    if (!is_word(value, choice->words[choice->value]))
        return FAIL(error, STATUS_BAD_INPUT, "the ISA choice '%s' takes %s or %s, not '%.*s'", choice->name,
                    choice->words[0], choice->words[1], value.length, value.text);
    if (choice->value && choice->lacks_second)
        return FAIL(error, STATUS_UNABLE, "this CPU cannot run the kernels with %s=%s", choice->name,
                    choice->words[1]);
    return true;
}

bool choices_parse(struct isa_choices *choices, const char *isa, const char *text, struct error *error) {
    while (*text++ == ':') {
        struct substring name = {text, (int)strcspn(text, "=:")};
        text += name.length + (text[name.length] == '=');
        struct substring value = {text, (int)strcspn(text, ":")};
        text += value.length;
        bool is_known = false;
        for (struct isa_choice *choice = choices->of; choice < choices->of + choices->count; choice++) {
            if (!is_word(name, choice->name) && !(is_word(name, "all") && !choice->words[0])) continue;
            if (!(choice->words[0] ? take_word : take_count)(choice, value, error)) return false;
            is_known = true;
        }
        if (!is_known)
            return FAIL(error, STATUS_BAD_INPUT, "the %s kernels have no choice '%.*s'", isa, name.length,
                        name.text);
    }
    return true;
}

void choices_print(const struct isa_choices *choices, const char *isa, char *text, size_t size) {
    snprintf(text, size, "%s", isa);
    for (const struct isa_choice *choice = choices->of; choice < choices->of + choices->count; choice++) {
        size_t used = strlen(text);
        if (choice->words[0] || choice->value == NEVER)
            snprintf(text + used, size - used, ":%s=%s", choice->name,
                     choice->words[0] ? choice->words[choice->value] : "never");
        else
            snprintf(text + used, size - used, ":%s=%d", choice->name, choice->value);
    }
}

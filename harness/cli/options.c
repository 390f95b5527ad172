#include "harness/cli/cli.h"

#include <argp.h>
#include <stdlib.h>
#include <string.h>

#include "common/memory.h"

enum { FIRST_LONG_KEY = 256, MAX_ROWS = 64, NAMES_PER_ROW = 5 };

struct option_reader {
    const struct usage *usage;
    int row_count;
    const char *given[MAX_ROWS]; // each one's last value, which is "" for a flag
    struct error *error;
};

static int row_key(const struct option_row *rows, int index) {
    return rows[index].letter ? rows[index].letter : FIRST_LONG_KEY + index;
}

static bool may_repeat(const struct option_row *row) {
    static option_parser *const of_lists[] = {parse_text_list,   parse_int_list,     parse_bytes_list,
                                              parse_choice_list, parse_choice_names, parse_model_list};
    for (int index = 0; index < COUNT_OF(of_lists); index++)
        if (row->parse == of_lists[index]) return true;
    return row->repeats;
}

// An option that holds one value may be given again only with that value.
static bool check_repeat(const struct option_row *row, const char *earlier, const char *text,
                         struct error *error) {
    if ((row->choices ? strcasecmp : strcmp)(earlier, text) == 0) return true;
    struct text_list aliases = {0};
    for (int index = 0; index < COUNT_OF(row->aliases) && row->aliases[index]; index++)
        text_list_add(&aliases, "--%s", row->aliases[index]);
    return FAIL(error, STATUS_BAD_INPUT, "--%s%s takes one value, but is given as '%.80s' and as '%.80s'",
                row->name, aliases.count ? kept_text(" (also spelt %s)", text_list_join(aliases, ", ")) : "",
                earlier, text);
}

static bool take_option(struct option_reader *parser, int index, const char *text) {
    const struct option_row *row = &parser->usage->rows[index];
    const char *earlier = parser->given[index];
    parser->given[index] = text ? text : "";
    if (earlier && !may_repeat(row)) return check_repeat(row, earlier, parser->given[index], parser->error);
    if (row->parse(row, text, parser->error)) return true;
    error_prefix(parser->error, kept_text("--%s", row->name));
    return false;
}

static bool take_operand(struct option_reader *parser, const char *text) {
    const struct usage *usage = parser->usage;
    if (!usage->operands || (usage->most_operands && usage->operands->count == usage->most_operands))
        return FAIL(parser->error, STATUS_BAD_INPUT, "unexpected argument '%s'", text);
    LIST_ADD(*usage->operands, text);
    return true;
}

static bool check_complete(const struct option_reader *parser) {
    const struct usage *usage = parser->usage;
    for (int index = 0; index < parser->row_count; index++) {
        const struct option_row *row = &usage->rows[index];
        if (row->required && !parser->given[index])
            return FAIL(parser->error, STATUS_BAD_INPUT, "--%s %s is required", row->name, row->argument);
    }
    if (usage->operands && usage->operands->count < usage->least_operands)
        return FAIL(parser->error, STATUS_BAD_INPUT, "expected %s", usage->operand_names);
    return true;
}

static error_t take_key(int key, char *text, struct argp_state *state) {
    struct option_reader *parser = state->input;
    switch (key) {
    case ARGP_KEY_INIT: state->err_stream = NULL; return 0; // getopt's one line is enough
    case ARGP_KEY_ARG: return take_operand(parser, text) ? 0 : EINVAL;
    case ARGP_KEY_END: return check_complete(parser) ? 0 : EINVAL;
    default: break;
    }
    for (int index = 0; index < parser->row_count; index++)
        if (key == row_key(parser->usage->rows, index)) return take_option(parser, index, text) ? 0 : EINVAL;
    return ARGP_ERR_UNKNOWN;
}

// What the manual page and the shell's completion are made from: a line for each fact, with tabs between
// its fields. An option's are its name, letter, argument, choices and help.
static void describe(const struct usage *usage) {
    printf("summary\t%s\n", usage->summary);
    if (usage->operand_names) printf("operands\t%s\n", usage->operand_names);
    for (const struct option_row *row = usage->rows; row && row->name; row++) {
        printf("option\t%s\t%.1s\t%s\t", row->name, &(char){(char)row->letter},
               row->argument ? row->argument : "");
        for (int index = 0; index < row->choice_count; index++)
            printf("%s%s", index ? " " : "", row->choices[index]);
        printf("\t%s\n", row->help);
    }
    printf("examples\n%s\n", usage->examples);
}

void options_exit_if_only_checking(void) {
    if (getenv(CHECK_OPTIONS_SETTING)) exit(STATUS_DONE);
}

bool options_parse(int argc, char **argv, const struct usage *usage, struct error *error) {
    if (argc == 2 && !strcmp(argv[1], "--describe-options")) {
        describe(usage);
        exit(STATUS_DONE);
    }
    struct option_reader parser = {.usage = usage, .error = error};
    struct argp_option options[MAX_ROWS * NAMES_PER_ROW + 1] = {0}, *next = options;
    for (const struct option_row *row = usage->rows; row && row->name; row++) {
        if (parser.row_count == MAX_ROWS) abort();
        int key = row_key(usage->rows, parser.row_count++);
        // A group each keeps the help in the table's order.
        *next++ = (struct argp_option){row->name, key, row->argument, 0, row->help, parser.row_count};
        for (int alias = 0; alias < COUNT_OF(row->aliases) && row->aliases[alias]; alias++)
            *next++ = (struct argp_option){row->aliases[alias], key,  row->argument,
                                           OPTION_HIDDEN,       NULL, parser.row_count};
    }
    const char *text = kept_text("%s\vExamples:\n%s", usage->summary, usage->examples);
    struct argp argp = {
        .options = options, .parser = take_key, .args_doc = usage->operand_names, .doc = text};
    setenv("ARGP_HELP_FMT", "rmargin=110,opt-doc-col=31", 0);
    *error = (struct error){.status = STATUS_BAD_INPUT};
    bool parsed = argp_parse(&argp, argc, argv, ARGP_LONG_ONLY, NULL, &parser) == 0;
    if (parsed && !usage->checks_more) options_exit_if_only_checking();
    return parsed;
}

#include "common/schema.h"
#include "tests/support/support.h"

struct sample_row {
    struct row_origin origin;
    const char *cpu;
    double decode_tps;
    int depth;
    struct maybe speculative;
};

SCHEMA(sample_row, FIELD(sample_row, cpu, REQUIRED, .aliases = "processor|chip"),
       FIELD(sample_row, decode_tps, OPTIONAL), FIELD(sample_row, depth, OPTIONAL),
       FIELD(sample_row, speculative, OPTIONAL));

static LIST(struct sample_row) rows;

static const struct sample_row *parse(const char *text) {
    struct error error;
    rows.count = 0;
    if (!spreadsheet_parse(text, &sample_row_schema, &rows, &error)) fail_msg("%s: %s", text, error.message);
    return rows.values;
}

static void saved_forms_read_alike(void **state) {
    (void)state;
    static const char *const forms[] = {
        "cpu,decode_tps,depth,speculative\nEPYC 9175F,1234.5,16384,no\n",
        "sep=;\r\nMy \"claims\";;\r\n\r\nChip;Decode TPS;DEPTH;Speculative\r\n;;;\r\nEPYC 9175F;1.234,5;16.384;FALSE;\r\nTotal;1.234,5;;\r\n",
        "depth\tcpu\tspeculative\tdecode_tps\r16k\t EPYC\u00a09175F \t0\t1\u202f234,50",
        "# note\ncpu,decode_tps,depth,speculative\n# more, \"notes\n\"EPYC\n9175F\",\"1,234.5\",\"16,384\",N\n,,,\n",
    };
    for (int form = 0; form < COUNT_OF(forms); form++) {
        const struct sample_row *row = parse(forms[form]);
        assert_int_equal(rows.count, 1);
        assert_string_equal(row->cpu, "EPYC 9175F");
        assert_near(row->decode_tps, 1234.5, 0);
        assert_int_equal(row->depth, 16384);
        assert_true(is_known_false(row->speculative));
    }
}

static void other_numbers_settle_three_decimals(void **state) {
    (void)state;
    static const struct {
        const char *text;
        double value;
    } cases[] = {
        {"cpu,decode_tps\na,19.194\n", 19.194},       {"cpu;decode_tps\na;19,194\nb;2,5\n", 19.194},
        {"cpu;decode_tps\na;19.194\nb;2,5\n", 19194}, {"cpu,decode_tps\na,\"$14,500\"\n", 14500},
        {"cpu;decode_tps\na;0,194\n", 0.194},
    };
    for (int index = 0; index < COUNT_OF(cases); index++) {
        assert_near(parse(cases[index].text)->decode_tps, cases[index].value, 0);
    }
}

static void faults_name_their_cause(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", "no header"},
        {"title\ndepth,decode_tps\n1,2\n", "line 2: the header has no column for cpu"},
        {"cpu,chip\na,b\n", "more than one column for cpu"},
        {"cpu,depth\n\n", "no rows"},
        {"cpu,depth\n\n,4\n", "line 3: cpu is missing"},
        {"cpu;decode_tps\na;1,234\n", "line 2: decode_tps: '1,234' could be 1.234 or 1234"},
        {"cpu,decode_tps,depth\na,9,34,\n", "line 2: 4 cells, where the header has 3"},
        {"cpu,decode_tps\n\"a,1\nb,2\n", "line 2: a quotation mark"},
        {"cpu,decode_tps\na,-3\n", "decode_tps: '-3'"},
        {"cpu,decode_tps\na,nan\n", "decode_tps: 'nan'"},
        {"cpu,decode_tps\na,1.2.3\n", "decode_tps: '1.2.3'"},
        {"cpu,depth\na,1.5\n", "depth: '1.5'"},
        {"cpu,speculative\na,maybe\n", "is not yes or no"},
    };
    for (int index = 0; index < COUNT_OF(cases); index++) {
        struct error error;
        assert_false(spreadsheet_parse(cases[index][0], &sample_row_schema, &rows, &error));
        if (!strstr(error.message, cases[index][1])) fail_msg("'%s' for %s", error.message, cases[index][0]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(saved_forms_read_alike),
        cmocka_unit_test(other_numbers_settle_three_decimals),
        cmocka_unit_test(faults_name_their_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

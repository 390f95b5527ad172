// `moebench kernels`: its shapes are real, and its check tells a wrong kernel from a right one.
#include <stdio.h>
#include <stdlib.h>

#include "engine/model/model.h"
#include "harness/gate/gate.h"
#include "harness/microbench/microbench.h"
#include "tests/support/support.h"

static struct kernel_cases cases;
static const struct kernels *sound;

static const struct kernel_case *named(const char *name) {
    const struct kernel_case *found = LIST_NAMED(cases, name);
    if (!found) fail_msg("no case is named %s", name);
    return found ? found : cases.values;
}

static void shapes_are_the_catalogues(void **state) {
    (void)state;
    static const struct {
        const char *model, *matrix, *attention;
        enum role role;
    } origins[] = {
        {"qwen3-30b-a3b:q8_0", "qwen3-expert-up/t1", "qwen3-gqa", ROLE_EXPERT_UP},
        {"qwen3-30b-a3b:q8_0", "qwen3-expert-down/t1", "qwen3-gqa", ROLE_EXPERT_DOWN},
        {"qwen3-30b-a3b:q8_0", "qwen3-query/t128", "qwen3-gqa", ROLE_QUERY},
        {"kimi-k2:q8_0", "kimi-k2-expert-up/t1", "kimi-k2-mla", ROLE_EXPERT_UP},
        {"gpt-oss-20b:q8_0", "gpt-oss-expert-up/t1", "gpt-oss-gqa", ROLE_EXPERT_UP},
    };
    for (int index = 0; index < COUNT_OF(origins); index++) {
        struct model *model = model_open(origins[index].model, 2, &(struct error){0});
        const struct kernel_shape
            *matrix = named(kept_text("multiply/q8_0/%s/dram", origins[index].matrix))->shape,
            *head = named(kept_text("attention/f16/%s/t1/hot", origins[index].attention))->shape;
        assert_int_equal(matrix->rows, model_tensor(model, origins[index].role, 1)->extent.rows);
        assert_int_equal(matrix->columns, model_tensor(model, origins[index].role, 1)->extent.columns);
        assert_int_equal(head->rows, largest_gqa_group(&model->hparams));
        assert_int_equal(head->columns, model->hparams.specs->states[STATE_KV].key_size);
        assert_int_equal(head->value_size, model->hparams.specs->states[STATE_KV].value_size);
        model_close(model);
    }
}

static void lose_last_row(const struct matmul *job) {
    struct matmul changed = *job;
    changed.rows--;
    sound->matmul[job->type](&changed);
}

static void ignore_token_weights(const struct matmul *job) {
    struct matmul changed = *job;
    changed.destination.token_weights = NULL;
    sound->matmul[job->type](&changed);
}

static void lose_last_step(struct attention *attention, const uint8_t *rows, int position, int count) {
    sound->attention_update(attention, rows, position, count - ATTENTION_STEP);
}

static void give_nan(float *values, float factor, float offset, int count) {
    sound->exp2(values, factor, offset, count);
    values[count - 1] = NAN;
}

static void use_silu(enum glu activation, float *out, const float *gate, const float *up, int count) {
    (void)activation;
    sound->glu(GLU_SWIGLU, out, gate, up, count);
}

static void a_wrong_kernel_fails_its_check(void **state) {
    (void)state;
    struct kernels faulty = *sound;
    faulty.matmul[TYPE_Q4_K] = lose_last_row;
    faulty.matmul[TYPE_Q6_K] = ignore_token_weights;
    faulty.attention_update = lose_last_step;
    faulty.exp2 = give_nan;
    faulty.glu = use_silu;
    static const char *const names[] = {
        "multiply/q4_k/qwen3-expert-up/t4/dram", "multiply/q6_k/qwen3-expert-down/t1/hot",
        "attention/q8_0/qwen3-gqa/t1/hot", "exponentiate/f32/qwen3-router/t512/hot",
        "activate/gelu/qwen3-expert/t32/hot"};
    for (int index = 0; index < COUNT_OF(names); index++) {
        struct error error;
        assert_true(kernel_check(named(names[index]), sound, &(double){0}, NULL, &error));
        assert_false(kernel_check(named(names[index]), &faulty, &(double){0}, NULL, &error));
        assert_contains(error.message, "wrong results");
    }
}

static void every_operation_passes_its_check(void **state) {
    (void)state;
    for (const struct kernel_case *entry = cases.values; entry < cases.values + cases.count; entry++) {
        struct error error;
        bool is_first = entry == cases.values || entry->operation != entry[-1].operation;
        if (is_first && !kernel_check(entry, sound, &(double){0}, NULL, &error))
            fail_msg("%s: %s", entry->name, error.message);
    }
}

static void the_command_filters_and_sets_time_against_work(void **state) {
    (void)state;
    assert_string_equal(
        MOEBENCH("kernels", "--list", "--op", "prepare,store_kv", "--type", "Q8_0", "--cases", "*/hot").out,
        "prepare/q8_0/qwen3-hidden/t32/hot\nstore_kv/q8_0/qwen3-head/t512/hot\n");
    assert_refused(MOEBENCH("kernels", "--type", "q9"), 2, "unknown type 'q9'; there are: f32");
    assert_refused(MOEBENCH("kernels", "--op", "rotate", "--type", "q4_k"), 2, "no case passes");
    assert_refused(MOEBENCH("kernels", "--isa", "mmx"), 2, "unknown ISA");

    json_t *record = outcome_json(
        MOEBENCH("kernels", "--cases", "multiply/q4_k/qwen3-expert-up/t4/dram", "-r", "2", "--json"));
    const json_t *entry = json_array_get(field_at(record, "cases"), 0);
    double seconds = field_number(entry, "seconds.median");
    assert_near(field_number(entry, "gbs"), 768 * 2048 * 144 / 256.0 / seconds / 1e9, 1e-6);
    assert_near(field_number(entry, "gops"), 2.0 * 768 * 2048 * 4 / seconds / 1e9, 1e-6);
    assert_near(field_number(entry, "ceiling_share"),
                fmax(field_number(entry, "gbs") / field_number(record, "ceiling.read_gbs"),
                     field_number(entry, "gops") / field_number(record, "ceiling.int8_gops")),
                1e-6);
    const char *path = scratch_path("kernels.json");
    assert_int_equal(json_dump_file(record, path, 0), 0);
    assert_contains(MOEBENCH("export", path, "--format", "csv").out, "/t4/dram\",\"ok\",");
    json_decref(record);
}

// Of the mapping that holds this function.
static long copied_code_kib(void) {
    FILE *maps = fopen("/proc/self/smaps", "re");
    assert_non_null(maps);
    uintptr_t here = (uintptr_t)copied_code_kib;
    bool is_inside = false;
    long kib = -1;
    for (char line[512], *end = NULL; fgets(line, sizeof line, maps);) {
        uintptr_t start = strtoull(line, &end, 16);
        if (*end == '-') is_inside = start <= here && here < strtoull(end + 1, NULL, 16);
        if (is_inside && !strncmp(line, "Anonymous:", strlen("Anonymous:")))
            kib = strtol(strchr(line, ' '), NULL, 10);
    }
    fclose(maps);
    return kib;
}

static void a_process_gets_its_own_code_pages(void **state) {
    (void)state;
    long before = copied_code_kib();
    if (before < 0 || !code_make_private()) {
        print_message("This system has no smaps, or lets no process write to its code\n");
        skip();
    }
    assert_true(copied_code_kib() > before + 100);
}

int main(void) {
    cases = kernel_cases_list();
    sound = kernels_select(NULL, &(struct error){0});
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shapes_are_the_catalogues),
        cmocka_unit_test(a_wrong_kernel_fails_its_check),
        cmocka_unit_test(every_operation_passes_its_check),
        cmocka_unit_test(the_command_filters_and_sets_time_against_work),
        cmocka_unit_test(a_process_gets_its_own_code_pages),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// Models, CPUs and engines as people write them, and machines that cannot be built.
#include "analysis/names/names.h"
#include "analysis/predict/predict.h"
#include "tests/support/support.h"

static struct error error;

static struct cpu_catalogue cpus(void) {
    static struct cpu_catalogue catalogue;
    if (!catalogue.count)
        assert_true(cpu_catalogue_load(scratch_text("cpus.json", "[]"), &catalogue, &error));
    return catalogue;
}

// Collects every miss, so that one run shows them all.
static struct text_list misses;

static void expect(const char *text, const char *found, const char *due, bool in_whole) {
    if (in_whole ? !text_equals(found, due) : !strstr(found, due))
        text_list_add(&misses, "'%s' gave '%s', not '%s'", text, found, due);
}

static void assert_no_misses(void) {
    struct text_list all = misses;
    misses = (struct text_list){0};
    FOR_EACH (miss, all) print_error("%s\n", *miss);
    assert_int_equal(all.count, 0);
}

static void models_are_read_in_every_form(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"Qwen/Qwen3-235B-A22B-Thinking-2507", "qwen3-235b-a22b:q4_k_m"},
        {"Qwen3-30B-A3B-Instruct-2507:Q6_K", "qwen3-30b-a3b:q6_k"},
        {"Qwen3-Coder-480B-A35B-Instruct-FP8", "qwen3-coder-480b:fp8"},
        {"https://huggingface.co/unsloth/GLM-4.5-Air-GGUF", "glm-4.5-air:q4_k_m"},
        {"https://huggingface.co/unsloth/GLM-4.6-GGUF/tree/main/UD-Q2_K_XL", "glm-4.6:ud-q2_k_xl"},
        {"https://huggingface.co/a/b/resolve/main/Qwen3-8B-Q8_0.gguf?download=true", "qwen3-8b:q8_0"},
        {"hf.co/bartowski/Meta-Llama-3.1-8B-Instruct-GGUF:Q5_K_M", "llama-3.1-8b:q5_k_m"},
        {"unsloth/Qwen3-8B-128K-GGUF:IQ4_XS", "qwen3-8b:iq4_xs"},
        {"DeepSeek-V3-0324-UD-Q4_K_XL-00001-of-00008.gguf", "deepseek-v3:ud-q4_k_xl"},
        {"mixtral-8x7b-instruct-v0.1.Q5_0.gguf", "mixtral-8x7b:q5_0"},
        {"Qwen_Qwen3-32B.i1-Q4_K_S.gguf", "qwen3-32b:q4_k_s"},
        {"DeepSeek-R1-0528-Qwen3-8B", "qwen3-8b:q4_k_m"},
        {"openai/gpt-oss-120b", "gpt-oss-120b:mxfp4"},
        {"gpt-oss:20b", "gpt-oss-20b:mxfp4"},
        {"qwen3:30b", "qwen3-30b-a3b:q4_k_m"},
        {"qwen3-coder:30b-a3b-q8_0", "qwen3-coder-30b:q8_0"},
        {"llama3.3:70b-instruct-q4_0", "llama-3.3-70b:q4_0"},
        {"deepseek-r1:671b", "deepseek-r1:q4_k_m"},
        {"deepseek-r1:14b", "deepseek-r1-distill-qwen-14b:q4_k_m"},
        {"DeepSeek R1 70B", "deepseek-r1-distill-llama-70b:q4_k_m"},
        {"phi4:14b-fp16", "phi-4-14b:fp16"},
        {"qwen3moe 235B.A22B Q3_K - Small", "qwen3-235b-a22b:q3_k_s"},
        {"glm4moe 106B.A12B IQ4_XS - 4.25 bpw", "glm-4.5-air:iq4_xs"},
        {"deepseek2 671B Q2_K - Medium", "deepseek-v3:q2_k"},
        {"deepseek2 16B IQ3_S mix - 3.66 bpw", "deepseek-v2-lite:iq3_m"},
        {"gpt-oss 120B MXFP4 MoE", "gpt-oss-120b:mxfp4"},
        {"llama 7B all F32", "llama-2-7b:f32"},
        {"qwen2 32B Q8_0", "qwen2.5-32b:q8_0"},
        {"qwen3-8b:q4km", "qwen3-8b:q4_k_m"},
        {"397B-A17B", "397b-a17b:q4_k_m"},
        {"mine.json", "mine.json:q4_k_m"},
        {"./Qwen3-8B-Q8_0.gguf", "./Qwen3-8B-Q8_0.gguf"},
        {"mine.gguf", "mine.gguf"},
    };
    for (int index = 0; index < COUNT_OF(cases); index++) {
        const char *name = NULL;
        expect(cases[index][0], model_name_resolve(cases[index][0], &name, &error) ? name : error.message,
               cases[index][1], true);
    }
    assert_no_misses();
}

static void a_model_of_another_shape_is_not_taken_for_its_namesake(void **state) {
    (void)state;
    static const char *const names[] = {"Qwen3-Coder-480B-REAP-246B", "deepseek-r1:3b",  "deepseek-r1:latest",
                                        "Phi-4-multimodal",           "GLM-4.5-Air-82B", "llama 33B Q4_0"};
    for (int index = 0; index < COUNT_OF(names); index++)
        expect(names[index], model_name_read(names[index]).model, "", true);
    assert_no_misses();
}

static void a_typo_gets_a_suggestion(void **state) {
    (void)state;
    const char *name = NULL;
    assert_false(model_name_resolve("qwen3-30b-a3d:q8_0", &name, &error));
    assert_contains(error.message, "did you mean qwen3-30b-a3b?");
    assert_false(model_name_resolve("Deepsek-V3-Q4_K_M", &name, &error));
    assert_contains(error.message, "did you mean deepseek-v3?");
    assert_false(model_name_resolve("qwen3-8b:q4_m_k", &name, &error));
    assert_contains(error.message, "did you mean q4_k_m?");
    assert_null(cpu_find(cpus(), "2x AMD EPYC 9157F", &error));
    assert_contains(error.message, "did you mean epyc-9175f?");
    assert_false(engine_built_on("lama.cpp", &(enum engine_kind){0}, &error));
    assert_contains(error.message, "did you mean llama.cpp?");
    assert_false(model_name_resolve("qwen3-19b", &name, &error));
    assert_null(strstr(error.message, "did you mean"));
    assert_false(model_name_resolve("acme/Unheard-Of-90B-A4B", &name, &error));
    assert_contains(error.message, "90b-a4b as the name");
    assert_false(model_name_resolve("zzzzzzzz", &name, &error));
    assert_null(strstr(error.message, "did you mean"));
}

static void engines_are_those_that_they_are_built_on(void **state) {
    (void)state;
    static const char *const cases[][2] = {{"Ollama 0.12", "llama.cpp"}, {"LM Studio", "llama.cpp"},
                                           {"llamafile", "llama.cpp"},   {"llamacpp", "llama.cpp"},
                                           {"ik", "ik_llama.cpp"},       {"ik-llama", "ik_llama.cpp"}};
    enum engine_kind engine = 0;
    for (int index = 0; index < COUNT_OF(cases); index++) {
        assert_true(engine_built_on(cases[index][0], &engine, &error));
        assert_string_equal(engine_kind_names[engine], cases[index][1]);
    }
    assert_false(engine_kind_of("Ollama", &engine));
}

static void sockets_are_read_wherever_they_stand(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"2x EPYC 9454", "2 epyc-9454"},
        {"2xEPYC 9454", "2 epyc-9454"},
        {"2 EPYC 9454", "2 epyc-9454"},
        {"TR PRO 7975WX", "0 threadripper-7975wx"},
        {"2x9454", "2 epyc-9454"},
        {"2\u00d7EPYC 9454", "2 epyc-9454"},
        {"EPYC 9454 x2", "2 epyc-9454"},
        {"EPYC 9454x2", "2 epyc-9454"},
        {"EPYC 9684X x 2", "2 epyc-9684x"},
        {"EPYC 9684X 2P", "2 epyc-9684x"},
        {"epyc 9454*2", "2 epyc-9454"},
        {"2S Xeon Platinum 8480+", "2 xeon-8480+"},
        {"EPYC 9454 (2 sockets)", "2 epyc-9454"},
        {"Dual-socket EPYC 9454", "2 epyc-9454"},
        {"two EPYC 9454 CPUs", "2 epyc-9454"},
        {"Quad Xeon Gold 6148", "4 xeon-6148"},
        {"dual Xeon E5-2680 v4", "2 xeon-e5-2680v4"},
        {"2 x AMD EPYC 9454 48-Core Processor", "2 epyc-9454"},
        {"Intel(R) Xeon(R) Gold 6248R CPU @ 3.00GHz", "0 xeon-6248r"},
        {"AMD Ryzen 9 7950X3D 16-Core Processor", "0 ryzen-7950x3d"},
        {"AMD Ryzen AI MAX+ 395 w/ Radeon 8060S", "0 ryzen-ai-max-395"},
        {"13th Gen Intel(R) Core(TM) i9-13900K", "0 core-i9-13900k"},
        {"EPYC 9454P (48C/96T)", "0 epyc-9454"},
        {"Xeon 6975P-C (m8i.metal-48xl)", "0 xeon-6975p"},
        {"Xeon 6980P", "0 xeon-6980p"},
        {"EPYC 9454 + RTX 5090", "'rtx 5090', which is a GPU"},
        {"EPYC 9454 + 2x 3090", "is a GPU"},
        {"EPYC 9454 DDR5-4400", "'ddr5-4400', which is not understood"},
        {"Ryzen 7950X dual-channel", "not understood"},
        {"EPYC 9454 12 cores", "'12 cores', which is not understood"},
        {"4x EPYC 9454 x2", "not understood"},
    };
    for (int index = 0; index < COUNT_OF(cases); index++) {
        struct machine_config config = {0};
        const struct cpu_spec *cpu = cpu_read(cpus(), cases[index][0], &config, &error);
        expect(cases[index][0], cpu ? kept_text("%d %s", config.sockets, cpu->name) : error.message,
               cases[index][1], cpu);
    }
    assert_no_misses();
    assert_null(cpu_read(cpus(), "2x EPYC 9454", &(struct machine_config){.sockets = 1}, &error));
    assert_contains(error.message, "disagrees with the sockets");
    assert_int_equal(sockets_named("EPYC 9454 + 2x RTX 3090"), 0);
}

static void every_cpu_is_read_by_its_name_and_title_and_has_a_most_of_sockets(void **state) {
    (void)state;
    FOR_EACH (cpu, cpus()) {
        assert_true(cpu->most_sockets > 0);
        const char *texts[] = {cpu->name, *cpu->title ? cpu->title : cpu->name};
        for (int index = 0; index < COUNT_OF(texts); index++) {
            struct machine_config config = {0};
            const struct cpu_spec *found = cpu_read(cpus(), texts[index], &config, &error);
            expect(texts[index], found && !config.sockets ? found->name : error.message, cpu->name, true);
        }
    }
    assert_no_misses();
}

static void a_machine_that_cannot_exist_is_refused_or_corrected(void **state) {
    (void)state;
    static const struct {
        const char *cpu;
        struct machine_config config;
        const char *outcome;
    } cases[] = {
        {"epyc-9555", {.sockets = 4}, "at most 2 of the epyc-9555"},
        {"EPYC 9555P", {.sockets = 2}, "at most 1 of the epyc-9555p"},
        {"xeon-8280", {.sockets = 8}, "6 x 2933;"},
        {"epyc-9454", {.mts = 6000}, "12 x 4800; the epyc-9454 runs its memory at 4800 MT/s at most"},
        {"xeon-6972p", {.mts = 8800}, "12 x 8800;"},
        {"epyc-9555", {.memory_gib = 1152}, "12 x 6400;"},
        {"epyc-9555", {.memory_gib = 1500}, "12 x 6400;"},
        {"epyc-9555", {.memory_gib = 512}, "8 x 6400; equal modules make 512 GiB on 8 of"},
        {"epyc-9555", {.channels = 12, .memory_gib = 512}, "no equal modules make 512 GiB on 12 channels"},
        {"epyc-9555", {.memory_gib = 700}, "no equal modules make 700 GiB"},
        {"ryzen-9950x", {.memory_gib = 512}, "can hold 256 GiB at most"},
        {"ryzen-5950x", {.model_bytes = 200e9}, "does not fit: it needs 186 GiB"},
    };
    for (int index = 0; index < COUNT_OF(cases); index++) {
        struct hardware built;
        bool exists = hardware_from_cpu(cpu_find(cpus(), cases[index].cpu, &error), cases[index].config,
                                        &built, &error);
        expect(cases[index].cpu,
               exists ? kept_text("%d x %d; %s", built.channels, built.mts,
                                  text_list_join(built.corrections, ""))
                      : error.message,
               cases[index].outcome, false);
    }
    assert_no_misses();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(models_are_read_in_every_form),
        cmocka_unit_test(a_model_of_another_shape_is_not_taken_for_its_namesake),
        cmocka_unit_test(a_typo_gets_a_suggestion),
        cmocka_unit_test(engines_are_those_that_they_are_built_on),
        cmocka_unit_test(sockets_are_read_wherever_they_stand),
        cmocka_unit_test(every_cpu_is_read_by_its_name_and_title_and_has_a_most_of_sockets),
        cmocka_unit_test(a_machine_that_cannot_exist_is_refused_or_corrected),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

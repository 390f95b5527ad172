// The forward pass's own schedule of one decoded token, on machines that are not here, costed in bytes.
// docs/scaling.md has the table that this prints.
//
// This file stands in for runtime/team.c, and runs the workers one after another with kernels that only
// count. No weight is ever touched, so the largest models need no memory.
#include <sys/prctl.h>

#include "engine/forward/pass.h"
#include "tests/support/fake_machine.h"

enum { MOST_THREADS = 256, MOST_STEPS = 1024, DEPTH = 4096 };

struct team {
    struct placement placement;
    bool is_costing;
};

struct load {
    double streamed; // weights and KV cache
    double handled;  // those, and the activations that it normalises, quantises or adds up
};

static struct load_tally {
    struct load loads[MOST_STEPS][MOST_THREADS];
    int worker, step, tasks_taken;
    double cache_bytes, local_cache_bytes;
} tally;

int team_size(const struct team *team) { return team->placement.threads; }

void team_run(struct team *team, team_job *job, void *argument) {
    struct node_threads nodes = placement_node_threads(&team->placement);
    for (int index = 0; team->is_costing && index < team_size(team); index++) {
        tally.worker = index;
        tally.step = 0;
        job(&(struct worker){team, index, team_size(team), team->placement.cpus[index], &nodes}, argument);
    }
}

void team_barrier(struct worker *worker) {
    (void)worker;
    tally.tasks_taken = 0;
    assert_true(++tally.step < MOST_STEPS);
}

// Nobody helps a neighbour, which could only even things out.
bool team_next_task(struct worker *worker, int count, int *task) {
    struct range own = even_part(count, worker->index, worker->count);
    *task = own.first + tally.tasks_taken++;
    return *task < own.end;
}

static void handle(int floats) { tally.loads[tally.step][tally.worker].handled += 4.0 * floats; }

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)
static void quantise(enum tensor_type type, const float *values, int columns,
                     struct activations activations) {
    handle(columns);
}
static void rms_norm(float *out, const float *values, const float *weights, int count, float epsilon) {
    handle(count);
}
static void rope(enum rope_pairs pairs, float *values, const float *cosines, const float *sines, int count) {
    handle(count);
}
static void glu(enum glu kind, float *out, const float *gate, const float *up, int count) {
    handle(2 * count);
}
static void axpby(float *out, float keep, const float *values, float factor, int count) { handle(count); }
static void power_of_two(float *values, float factor, float offset, int count) { handle(count); }
static void store_kv(enum kv_type kv, const float *values, int count, uint8_t *stored) { handle(count); }
static struct attention_arithmetic arithmetic(enum kv_type kv, int rows) {
    return (struct attention_arithmetic){ARITHMETIC_FP32, ARITHMETIC_FP32};
}
static void begin(struct attention *attention, const float *const *queries, float scale) {
    handle(attention->rows * attention->key_size);
}
static void finish(struct attention *attention, float *const *outputs) {
    handle(attention->rows * attention->value_size);
}
static void update(struct attention *attention, const uint8_t *rows, int position, int count) {}
static void matmul(const struct matmul *job) {}
// NOLINTEND(misc-unused-parameters)

static struct kernels counting_kernels(void) {
    struct kernels kernels = {.rms_norm = rms_norm,
                              .rope = rope,
                              .glu = glu,
                              .axpby = axpby,
                              .exp2 = power_of_two,
                              .store_kv = store_kv,
                              .attention_arithmetic = arithmetic,
                              .attention_begin = begin,
                              .attention_update = update,
                              .attention_finish = finish};
    for (int type = 0; type < TYPE_COUNT; type++) {
        kernels.quantise[type] = quantise;
        kernels.matmul[type] = matmul;
    }
    return kernels;
}

static void stream(void *state, const struct worker *worker, enum operator_kind kind, const void *address,
                   size_t bytes) {
    const struct arena *own = &((const struct context *)state)->states.arenas[worker->cpu.node];
    tally.loads[tally.step][worker->index].streamed += (double)bytes;
    tally.loads[tally.step][worker->index].handled += (double)bytes;
    if (kind != OPERATOR_ATTENTION) return;
    tally.cache_bytes += (double)bytes;
    if ((uintptr_t)address - (uintptr_t)own->base < own->capacity) tally.local_cache_bytes += (double)bytes;
}

// The first four are in even shares of the streamed bytes.
struct balance {
    double busiest, idlest; // threads, over the whole token
    double slowest;         // the sum over steps of the busiest thread in each
    double slowest_handled;
    double local_weights, local_cache;
    int barriers;
};

static struct balance add_up(int threads) {
    struct balance balance = {.idlest = INFINITY,
                              .local_cache = tally.local_cache_bytes / tally.cache_bytes,
                              .barriers = tally.step};
    double totals[MOST_THREADS] = {0}, even = 0;
    for (int step = 0; step <= tally.step; step++)
        for (int thread = 0; thread < threads; thread++) even += tally.loads[step][thread].streamed / threads;
    for (int step = 0; step <= tally.step; step++) {
        struct load most = {0};
        for (int thread = 0; thread < threads; thread++) {
            struct load load = tally.loads[step][thread];
            most = (struct load){MAX(most.streamed, load.streamed), MAX(most.handled, load.handled)};
            totals[thread] += load.streamed / even;
        }
        balance.slowest += most.streamed / even;
        balance.slowest_handled += most.handled / even;
    }
    for (int thread = 0; thread < threads; thread++) {
        balance.busiest = MAX(balance.busiest, totals[thread]);
        balance.idlest = MIN(balance.idlest, totals[thread]);
    }
    return balance;
}

static struct balance cost_token(const struct model *model, int nodes, int threads, enum numa_policy policy,
                                 int depth) {
    struct error error;
    struct topology *topology = fake_topology(
        kept_text("package:%d [numa] l3:%d core:8 pu:1", nodes, (int)divide_up(threads, 8 * nodes)));
    struct team team = {placement_any(topology, threads), false};
    struct memory_plan plan = {.expert_fold = 1e9, .layer_fold = 1e9, .kv_fold = 1}; // saves address space
    struct weights *weights =
        weights_place(model, &plan, numa_plan_for(topology, policy, &team.placement), &error);
    assert_non_null(weights);
    struct kernels kernels = counting_kernels();
    struct context *context = context_create(
        weights, &kernels, &(struct context_size){1, depth, 1, 1, 0, threads, KV_F16}, &plan, &team, &error);
    struct routing *routing = NULL;
    assert_true(context && routing_open("uniform", &model->hparams, 1, &routing, &error));
    context_set_routing(context, routing);
    context_observe(context, (struct observer){.read = stream, .state = context});
    context->sequences[0] = (struct sequence){0, depth - 1, depth - 1, 0};

    memset(&tally, 0, sizeof tally);
    team.is_costing = true;
    context_prefill(context, &team, (struct segment){0, 1, &(int32_t){0}});
    struct balance balance = add_up(threads);
    balance.local_weights = context_take_local_share(context);

    routing_close(routing);
    context_free(context);
    weights_free(weights);
    placement_free(&team.placement);
    topology_close(topology);
    return balance;
}

static struct model *open_model(const char *name) {
    struct error error;
    struct model *model = model_open(name, 0, &error);
    if (!model) fail_msg("%s", error.message);
    return model;
}

static void a_token_is_divided_evenly_and_stays_local(void **state) {
    (void)state;
    static const char *const names[] = {"kimi-k2.5:q4_k_s", "qwen3-30b-a3b:q4_k_m", "gpt-oss-120b:mxfp4"};
    static const int thread_counts[] = {16, 63, 128, 256}, node_counts[] = {2, 6};
    print_message("%-21s threads nodes busiest idlest slowest +activations local-weights local-KV barriers\n",
                  "model");
    for (int name = 0; name < COUNT_OF(names); name++) {
        struct model *model = open_model(names[name]);
        for (int index = 0; index < COUNT_OF(thread_counts) * COUNT_OF(node_counts); index++) {
            int threads = thread_counts[index / COUNT_OF(node_counts)],
                nodes = node_counts[index % COUNT_OF(node_counts)];
            struct balance balance = cost_token(model, nodes, threads, NUMA_SPLIT, DEPTH);
            print_message("%-21s %7d %5d %7.3f %6.3f %7.3f %12.3f %13.3f %8.3f %8d\n", names[name], threads,
                          nodes, balance.busiest, balance.idlest, balance.slowest, balance.slowest_handled,
                          balance.local_weights, balance.local_cache, balance.barriers);
            assert_true(balance.busiest <= 1.1 && balance.idlest >= 0.9 && balance.local_weights >= 0.95);
            assert_true(balance.slowest <= (nodes == 2 ? 1.1 : 1.25) && balance.slowest_handled <= 1.7);
            assert_true(balance.local_cache >= 0.95 ||
                        (threads == 16 && nodes == 6)); // 3 or 2 threads a node
        }
        model_close(model);
    }
}

static void the_other_policies_are_even_but_not_local(void **state) {
    (void)state;
    struct model *model = open_model("qwen3-30b-a3b:q4_k_m");
    for (enum numa_policy policy = NUMA_INTERLEAVE; policy <= NUMA_LOCAL; policy++) {
        struct balance balance = cost_token(model, 3, 16, policy, DEPTH);
        assert_near(balance.slowest, 1, 0.02);
        assert_near(balance.local_weights, policy == NUMA_LOCAL ? 6.0 / 16 : 1.0 / 3, 0.01);
    }
    model_close(model);
}

int main(void) {
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); // each worker touches a few lines of its scratch
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_token_is_divided_evenly_and_stays_local),
        cmocka_unit_test(the_other_policies_are_even_but_not_local),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "harness/gate/worker.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "harness/gate/kernel_cases.h"
#include "harness/gate/kernel_timer.h"
#include "harness/gate/model_timer.h"
#include "harness/gate/private_code.h"
#include "harness/shared_options.h"
#include "harness/version.h"
#include "kernels/kernels.h"
#include "results/fields.h"

// Far shorter than a scheduler's time slice, so that most pairs fall between a neighbour's turns.
static const double KERNEL_SAMPLE_SECONDS = 3e-4, KERNEL_SLICE_SECONDS = 1e-5;

// Between two builds' outputs. The AVX2 and the AVX-512 kernels differ by up to 3e-3 in attention's median
// row, and by 1e-3 in the default model's logits. Another model gets the oracle's widest tolerance.
static const double KERNEL_TOLERANCE = 1e-2, DEFAULT_MODEL_TOLERANCE = 5e-3, MODEL_TOLERANCE = 2.5e-2;

static const char SHARED_CODE_WARNING[] =
    "This system lets no process copy its own code, so where a build's file lies in memory can shift a kernel by a few percent: try a slower head again from a copy.";

struct server {
    struct topology *topology;
    json_t *settings; // the request that started it, whose texts the timers borrow
    bool is_started;
    const struct kernels *kernels;
    struct kernel_cases cases; // none for a llama-bench
    struct placement one_core;
    struct kernel_timer kernel;
    struct model_timer model;
    struct team *kernel_team; // while a kernel case is open
    bool has_open_model;
};

static const char *text_or_null(const json_t *object, const char *path) {
    return *field_text(object, path) ? field_text(object, path) : NULL;
}

// Those that need much memory come first, while the pages that the last worker freed are at hand: a
// hypervisor takes free pages back, and is slow to return them.
static json_t *cases_describe(const struct server *server) {
    json_t *cases = json_array();
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        json_array_append_new(cases,
                              json_pack("{so sb ss}", "name", model_timer_case_name(&server->model, phase),
                                        "default", true, "per", "token"));
    const struct kernel_case *first = server->cases.values;
    for (int streams = 1; streams >= 0; streams--)
        for (int index = 0; index < server->cases.count; index++)
            if (first[index].streams == streams)
                json_array_append_new(cases, json_pack("{ss sb ss}", "name", first[index].name, "default",
                                                       first[index].is_default, "per", "call"));
    return cases;
}

static bool start(struct server *server, json_t *request, json_t *reply, struct error *error) {
    if (server->settings) return FAIL(error, STATUS_BAD_INPUT, "the worker has been started already");
    server->settings = json_incref(request);
    const char *peer = text_or_null(request, "llama_bench"), *model = NULL;
    int threads = 0, layers = 0;
    json_int_t memory = 0;
    if (json_unpack(request, "{ss si si sI}", "model", &model, "threads", &threads, "layers", &layers,
                    "memory_bytes", &memory) != 0 ||
        threads < 1 || threads > MAX_THREADS || layers < 0 || memory < 0)
        return FAIL(error, STATUS_BAD_INPUT, "`start` needs model, threads, layers and memory_bytes");
    server->model = (struct model_timer){
        server->topology,
        .engine = {peer ? peer : "moebench", .program_flags = text_or_null(request, "flags")},
        .model = model,
        .isa = text_or_null(request, "isa"),
        .layers = layers,
        .threads = threads,
        .memory_bytes = memory,
    };
    if (!model_timer_start(&server->model, error)) return false;
    server->kernels = kernels_select(server->model.isa, error);
    if (!peer) server->cases = kernel_cases_list();
    server->one_core = placement_any(server->topology, 1);
    server->kernel = (struct kernel_timer){server->topology, &server->one_core, .processes = 2};
    json_object_set(reply, "engine", field_at(server->model.lineup.contenders->description, "engine"));
    if (!peer && !code_make_private())
        json_object_set_new(reply, "warning", json_string(SHARED_CODE_WARNING));
    json_object_set_new(reply, "cases", cases_describe(server));
    return server->is_started = true;
}

static bool open_kernel(struct server *server, const struct kernel_case *opened, json_t *outputs,
                        struct error *error) {
    if (outputs && !kernel_check(opened, server->kernels, &(double){0}, outputs, error)) return false;
    struct team *team = team_create(server->topology, &server->one_core, error);
    if (team && kernel_timer_open(&server->kernel, team, opened, server->kernels, error))
        server->kernel_team = team;
    else
        team_destroy(team);
    return server->kernel_team != NULL;
}

static bool open_case(struct server *server, json_t *request, json_t *reply, struct error *error) {
    team_destroy(server->kernel_team);
    server->kernel_team = NULL;
    server->has_open_model = false;
    if (field_is_true(request, "check")) json_object_set_new(reply, "outputs", json_array());
    json_t *outputs = field_at(reply, "outputs");
    json_object_set_new(reply, "tolerance", json_real(KERNEL_TOLERANCE));
    for (int index = 0; index < server->cases.count; index++)
        if (field_equals(request, "case", server->cases.values[index].name))
            return open_kernel(server, &server->cases.values[index], outputs, error);
    bool is_default = !strcmp(server->model.model, GATE_MODEL) && server->model.layers == GATE_LAYERS;
    json_object_set_new(reply, "tolerance",
                        json_real(is_default ? DEFAULT_MODEL_TOLERANCE : MODEL_TOLERANCE));
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        json_t *name = model_timer_case_name(&server->model, phase);
        bool is_meant = json_equal(name, field_at(request, "case"));
        json_decref(name);
        if (is_meant) return server->has_open_model = model_timer_open(&server->model, phase, outputs, error);
    }
    return FAIL(error, STATUS_BAD_INPUT, "no case is named '%s'", field_text(request, "case"));
}

static bool sample_case(struct server *server, json_t *reply, struct error *error) {
    struct sample sample = {0};
    if (server->kernel_team)
        sample.seconds = kernel_timer_sample(&server->kernel, server->kernel_team, KERNEL_SAMPLE_SECONDS,
                                             KERNEL_SLICE_SECONDS);
    else if (!server->has_open_model)
        return FAIL(error, STATUS_BAD_INPUT, "no case is open");
    else if (!model_timer_sample(&server->model, &sample, error))
        return false;
    json_object_set_new(reply, "seconds", json_real(sample.seconds));
    json_object_set(reply, "commit", field_at(server->model.trial.cell, "engine_commit"));
    if (!work_total(&sample.work).seconds) return true;
    json_t *operators = json_object();
    for (int kind = 0; kind < OPERATOR_COUNT; kind++)
        json_object_set_new(operators, operator_names[kind], json_real(sample.work.operators[kind].seconds));
    json_object_set_new(reply, "operators", operators);
    return true;
}

static bool answer(struct server *server, json_t *request, json_t *reply, struct error *error) {
    if (field_equals(request, "do", "start")) return start(server, request, reply, error);
    if (!server->is_started) return FAIL(error, STATUS_BAD_INPUT, "the first request must be `start`");
    if (field_equals(request, "do", "open")) return open_case(server, request, reply, error);
    if (field_equals(request, "do", "sample")) return sample_case(server, reply, error);
    return FAIL(error, STATUS_BAD_INPUT, "unknown request '%s'", field_text(request, "do"));
}

// Takes the reply's reference.
static void send_reply(json_t *reply, FILE *replies) {
    json_dumpf(reply, replies, JSON_COMPACT | JSON_REAL_PRECISION(9));
    fputc('\n', replies);
    fflush(replies);
    json_decref(reply);
}

static void serve(struct server *server, FILE *replies) {
    send_reply(json_pack("{si so}", "protocol", WORKER_PROTOCOL, "build", build_describe()), replies);
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
        json_t *request = json_loads(line, 0, NULL), *reply = json_object();
        struct error error = {0};
        if (!answer(server, request, reply, &error)) {
            json_object_clear(reply);
            json_object_set_new(reply, "error", json_text("%s", error.message));
            json_object_set_new(reply, "status", json_integer(error.status));
        }
        send_reply(reply, replies);
        json_decref(request);
    }
    free(line);
}

bool worker_serve(struct error *error) {
    struct server server = {.topology = topology_open(error)};
    if (!server.topology) return false;
    // What a kernel under development prints goes to standard error, and not into a reply.
    FILE *replies = fdopen(dup(STDOUT_FILENO), "w");
    bool can_reply = (replies && dup2(STDERR_FILENO, STDOUT_FILENO) >= 0) ||
                     FAIL(error, STATUS_UNABLE, "cannot write the replies: %s", strerror(errno));
    if (can_reply) serve(&server, replies);
    if (replies) fclose(replies);
    team_destroy(server.kernel_team);
    kernel_timer_free(&server.kernel);
    model_timer_free(&server.model);
    placement_free(&server.one_core);
    free(server.cases.values);
    json_decref(server.settings);
    topology_close(server.topology);
    return can_reply;
}

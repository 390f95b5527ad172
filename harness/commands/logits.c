#include <limits.h>
#include <stdlib.h>

#include "common/files.h"
#include "harness/cli/session.h"

struct logits_request {
    struct session_options session;
    struct int_list tokens, lengths, cached;
    const char *tokens_path, *out;
    int every;
    bool last;
};

static struct segment as_segment(struct int_list tokens) {
    return (struct segment){0, tokens.count, tokens.values};
}

static bool read_token_file(const char *path, struct int_list *tokens, struct error *error) {
    char *text = file_read_text(path, error), *rest = text;
    bool valid = text != NULL;
    for (char *word, *end; valid && (word = strtok_r(rest, ",[] \t\r\n", &rest));) {
        long id = strtol(word, &end, 10);
        if (*end || id < 0 || id > INT_MAX)
            valid = FAIL(error, STATUS_BAD_INPUT, "%s: '%.20s' is not a token id", path, word);
        else
            LIST_ADD(*tokens, (int)id);
    }
    free(text);
    return valid;
}

static bool complete_request(struct logits_request *request, struct error *error) {
    if (request->tokens_path && !read_token_file(request->tokens_path, &request->tokens, error)) return false;
    int count = request->tokens.count;
    if (count == 0 || count > MAX_TOKENS)
        return FAIL(error, STATUS_BAD_INPUT, "give 1 to %d token ids, as --tokens or --tokens-file",
                    MAX_TOKENS);
    if (request->last) request->every = count;
    if (request->lengths.count > 1 && (request->every || request->cached.count))
        return FAIL(error, STATUS_BAD_INPUT, "--sequences goes with none of --last, --every and --cached");
    if (!request->lengths.count) LIST_ADD(request->lengths, count);
    int64_t sum = 0;
    FOR_EACH (length, request->lengths) sum += *length;
    return sum == count ||
           FAIL(error, STATUS_BAD_INPUT, "--sequences adds up to %lld, but there are %d tokens",
                (long long)sum, count);
}

static bool check_ids(const struct session *session, struct int_list ids, struct error *error) {
    struct tokens tokens = {.ids = ids.values, .count = ids.count};
    return tokens_check_range(tokens, session->model->hparams.vocabulary, error);
}

// The tokens that one sequence adds in a pass.
static int pass_step(const struct session *session, const struct logits_request *request) {
    int share = MAX(1, session->options.batch / request->lengths.count);
    return MIN(share, MAX(int_list_max(request->lengths), request->cached.count));
}

static bool load(struct session *session, const struct logits_request *request, struct error *error) {
    int sequences = request->lengths.count, batch = pass_step(session, request) * sequences;
    struct context_size size = {.sequences = sequences,
                                .positions = MAX(int_list_max(request->lengths), request->cached.count),
                                .batch = batch,
                                .outputs = request->every ? 1 : batch,
                                .rewind = request->cached.count};
    return session_load(session, size, error);
}

// Returns how many tokens need not be run again.
static int reuse_cached(const struct session *session, const struct logits_request *request) {
    if (!request->cached.count) return 0;
    struct segment rest = as_segment(request->cached), common = {0, 0, rest.tokens};
    while (has_recurrent_state(&session->model->hparams) &&
           common.count < MIN(rest.count, request->tokens.count - 1) &&
           rest.tokens[common.count] == request->tokens.values[common.count])
        common.count++;
    if (common.count) context_prefill(session->context, session->team, common);
    context_truncate(session->context, 0, common.count); // saves the recurrent states, as a server does
    rest = (struct segment){0, rest.count - common.count, rest.tokens + common.count};
    if (rest.count) context_prefill(session->context, session->team, rest);
    int reused = context_reuse_prefix(session->context, as_segment(request->tokens));
    fprintf(stderr, "Reused %d cached tokens; the rows start after them.\n", reused);
    return reused;
}

static void write_last_rows(const struct session *session, const struct logits_request *request, int first,
                            FILE *out) {
    for (int at = first; at < request->tokens.count; at += request->every) {
        struct segment segment = {0, MIN(request->every, request->tokens.count - at),
                                  request->tokens.values + at};
        const float *logits = context_prefill(session->context, session->team, segment);
        fwrite(logits, sizeof *logits, session->model->hparams.vocabulary, out);
    }
}

// The sequences end in the same pass, so those of different lengths are at different depths in every one.
static int next_segments(const struct session *session, const struct logits_request *request, int left_after,
                         struct segment *segments) {
    const int32_t *tokens = request->tokens.values;
    int count = 0;
    for (int sequence = 0; sequence < request->lengths.count; sequence++) {
        int length = request->lengths.values[sequence], done = context_length(session->context, sequence);
        if (length - left_after > done)
            segments[count++] = (struct segment){sequence, length - left_after - done, tokens + done};
        tokens += length;
    }
    return count;
}

static bool write_all_rows(const struct session *session, const struct logits_request *request, int first,
                           FILE *out, struct error *error) {
    int step = pass_step(session, request), vocabulary = session->model->hparams.vocabulary;
    bool interleaved = request->lengths.count > 1;
    if (interleaved && fseeko(out, 0, SEEK_SET) != 0)
        return FAIL(error, STATUS_BAD_INPUT, "--sequences cannot write to a pipe");
    struct segment *segments = allocate(request->lengths.count, sizeof *segments);
    for (int left = int_list_max(request->lengths) - first; left > 0; left -= step) {
        int count = next_segments(session, request, MAX(0, left - step), segments);
        const float *logits = context_forward(session->context, session->team, segments, count,
                                              step == 1 ? OUTPUTS_LAST : OUTPUTS_ALL);
        for (const struct segment *segment = segments; segment < segments + count; segment++) {
            off_t row = segment->tokens - request->tokens.values;
            if (interleaved) fseeko(out, row * vocabulary * (off_t)sizeof *logits, SEEK_SET);
            fwrite(logits, sizeof *logits * vocabulary, segment->count, out);
            logits += (size_t)segment->count * vocabulary;
        }
    }
    free(segments);
    return true;
}

// Raw floats have no mark. Those of other files are text, or far too large or small for a logit.
static bool are_logits(const char *start, size_t size) {
    bool is_text = true, are_moderate = size % sizeof(float) == 0;
    for (size_t at = 0; at < size; at++) is_text &= (uint8_t)start[at] < 0x80;
    for (size_t at = 0; are_moderate && at < size; at += sizeof(float)) {
        float value;
        memcpy(&value, start + at, sizeof value);
        are_moderate = !isfinite(value) || value == 0 || (fabsf(value) > 1e-12f && fabsf(value) < 1e6f);
    }
    return are_moderate && !is_text;
}

static bool write_logits(struct session *session, const struct logits_request *request, struct error *error) {
    struct output_file out;
    static const struct output_kind kind = {"a file of logits", .recognises = are_logits};
    if (!check_ids(session, request->tokens, error) || !check_ids(session, request->cached, error) ||
        !output_file_open(&out, request->out, &kind, error))
        return false;
    bool done = load(session, request, error);
    int first = done ? reuse_cached(session, request) : 0;
    if (done && request->every) write_last_rows(session, request, first, out.stream);
    if (done && !request->every) done = write_all_rows(session, request, first, out.stream, error);
    return output_file_close(&out, done, error);
}

bool logits_command(int argc, char **argv, struct error *error) {
    struct logits_request request = {0};
    // clang-format off
    const struct option_row rows[] = {
        SESSION_OPTION_ROWS(&request.session),
        {"tokens", 0, "LIST", "The token ids", parse_int_list, &request.tokens, .most = INT_MAX},
        {"tokens-file", 0, "FILE", "More ids, between commas or white space", parse_text, &request.tokens_path,
         .required = false},
        {"out", 'o', "FILE", "Where the logits go", parse_text, &request.out, .required = true},
        {"last", 0, NULL, "Compute only the last token's row, as `run` does", parse_flag, &request.last,
         .required = false},
        {"every", 0, "N", "Do as --last does for each N tokens in turn", parse_int, &request.every,
         .least = 1, .most = MAX_TOKENS},
        {"sequences", 0, "LENGTHS", "Cut the tokens into sequences that run together", parse_int_list,
         &request.lengths, .least = 1, .most = MAX_TOKENS},
        {"cached", 0, "LIST", "Run these ids first, and reuse the prefix that the tokens share", parse_int_list,
         &request.cached, .most = INT_MAX},
        {0},
    };
    // clang-format on
    const struct usage usage = {
        "Writes a model's logits as raw little-endian f32, one row for each token.",
        "  moebench logits -m model.gguf --tokens 1,2,3 --out prefill.f32\n"
        "  moebench logits -m model.gguf --tokens 1-60 --sequences 40,20 -ub 1 --out two.f32",
        .rows = rows};
    if (!options_parse(argc, argv, &usage, error) || !complete_request(&request, error)) return false;
    struct session session;
    bool done = session_open(&session, request.session, error) && write_logits(&session, &request, error);
    session_close(&session);
    return done;
}

// Whether an external engine was built for this CPU.
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/process.h"
#include "harness/engines/internal.h"

// An instruction is known by the fixed bits of its first bytes, read as a little-endian number.
// llama-bench prints no list of features, and a static build cannot be asked for one.
static const struct instruction {
    const char *cpu_flag, *name;
    uint64_t mask, bits;
    int alignment;
} instructions[] = {
    {"avx2", "AVX2", 0xff071fff, 0x040502c4, 1},                    // VEX.256.66.0F38 04: vpmaddubsw
    {"avx512_vnni", "AVX-512 VNNI", 0xff00870fff, 0x5000050262, 1}, // EVEX.66.0F38.W0 50: vpdpbusd
    {"amx_int8", "AMX", 0xff87ffff, 0x5e03e2c4, 1},                 // VEX.128.F2.0F38.W0 5E: tdpbssd
    {"asimddp", "dot product", 0xffe0fc00, 0x4e809400, 4},          // sdot
    {"i8mm", "i8mm", 0xffe0fc00, 0x4e80a400, 4},                    // smmla
};

struct scan {
    bool wanted[COUNT_OF(instructions)], found[COUNT_OF(instructions)];
    bool saw_code;
};

// Found means far more often than chance would put these bits there.
static bool holds_instruction(const uint8_t *bytes, size_t size, struct instruction instruction) {
    double by_chance = ldexp((double)size / instruction.alignment, -__builtin_popcountll(instruction.mask));
    double missing = 6 + 4 * by_chance;
    for (size_t at = 0; at + sizeof(uint64_t) <= size && missing > 0; at += instruction.alignment) {
        uint64_t word;
        memcpy(&word, bytes + at, sizeof word);
        if ((word & instruction.mask) == instruction.bits) missing--;
    }
    return missing <= 0;
}

static void scan_file(struct scan *scan, const char *path) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return;
    struct stat status;
    size_t size = fstat(descriptor, &status) == 0 ? status.st_size : 0;
    uint8_t *bytes = size > SELFMAG ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : MAP_FAILED;
    close(descriptor);
    if (bytes == MAP_FAILED) return;
    bool is_code = !memcmp(bytes, ELFMAG, SELFMAG);
    scan->saw_code |= is_code;
    for (int index = 0; is_code && index < COUNT_OF(instructions); index++)
        if (scan->wanted[index] && !scan->found[index])
            scan->found[index] = holds_instruction(bytes, size, instructions[index]);
    munmap(bytes, size);
}

// A file, and the CPU backends beside it that ggml may load at run time.
static void scan_with_backends(struct scan *scan, const char *path) {
    scan_file(scan, path);
    glob_t backends = system_glob("%.*slibggml-cpu*.so", (int)(basename(path) - path), path);
    for (size_t index = 0; index < backends.gl_pathc; index++) scan_file(scan, backends.gl_pathv[index]);
    globfree(&backends);
}

// The dynamic loader lists them as "NAME => PATH (ADDRESS)".
static void scan_libraries(struct scan *scan, const char *program) {
    struct process listing = {.arguments = (const char *[]){program, "--help", NULL},
                              .setting = "LD_TRACE_LOADED_OBJECTS=1",
                              .timeout_seconds = HELP_SECONDS};
    struct process_output output;
    process_run(listing, &output, &(struct error){0});
    char *rest = NULL;
    for (char *line = strtok_r(output.out, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        char *arrow = strstr(line, " => /"), *address = strrchr(line, ' ');
        if (!arrow || !(strstr(line, "\tlibggml.so") || strstr(line, "\tlibggml-cpu"))) continue;
        *address = '\0';
        scan_with_backends(scan, arrow + strlen(" => "));
    }
    process_output_free(&output);
}

const char *missing_instructions_warning(const char *program, const char *cpu_flags, const char *unsupported,
                                         bool *lacks_some) {
    struct scan scan = {0};
    for (int index = 0; index < COUNT_OF(instructions); index++) {
        const char *flag = strstr(cpu_flags, instructions[index].cpu_flag);
        scan.wanted[index] = flag && flag < cpu_flags + strcspn(cpu_flags, "\n") &&
                             !text_equals(instructions[index].cpu_flag, unsupported);
    }
    scan_with_backends(&scan, program);
    scan_libraries(&scan, program);
    if (!scan.saw_code)
        return "The engine is no binary that can be checked for this CPU's vector instructions.";
    struct text_list missing = {0};
    for (int index = 0; index < COUNT_OF(instructions); index++)
        if (scan.wanted[index] && !scan.found[index]) LIST_ADD(missing, instructions[index].name);
    *lacks_some = missing.count;
    if (!missing.count) return NULL;
    return kept_text("The engine was built without instructions that this CPU has (%s), so it may understate "
                     "the machine. Build it here with -DGGML_NATIVE=ON.",
                     text_list_join(missing, ", "));
}

// Linked around main: the speed of emulated instructions means nothing, so no command that times may run.
#include <stdio.h>
#include <string.h>

#include "common/error.h"

int __real_main(int argc, char **argv);
int __wrap_main(int argc, char **argv);

int __wrap_main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "logits") == 0) return __real_main(argc, argv);
    fputs("moebench: this test build emulates its instructions, and runs `logits` alone\n", stderr);
    return STATUS_UNABLE;
}

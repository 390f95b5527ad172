// A noisy neighbour for `make gate-trials`: a thread for each CPU that computes or streams memory in bursts.
// It is busy about half of the time, until it is killed.
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/base.h"
#include "common/memory.h"
#include "runtime/runtime.h"

enum { BUFFER_BYTES = 128 << 20, STEP_BYTES = 1 << 20 };
static const double SHORTEST_SECONDS = 0.002, LONGEST_SECONDS = 1;

// Mostly short, and now and then long.
static double draw_seconds(uint64_t bits) {
    double fraction = random_fraction(bits);
    return SHORTEST_SECONDS + LONGEST_SECONDS * fraction * fraction * fraction;
}

static void *disturb(void *unused) {
    (void)unused;
    uint8_t *buffer = allocate(BUFFER_BYTES, 1);
    for (uint64_t seed = gettid(), draws = 0, at = 0;;) {
        bool streams = random_at(seed, draws++) >> 63;
        for (double end = clock_seconds() + draw_seconds(random_at(seed, draws++)); clock_seconds() < end;) {
            if (streams) at = (at + STEP_BYTES) % BUFFER_BYTES;
            for (int index = 0; index < STEP_BYTES; index += CACHE_LINE)
                ((volatile uint8_t *)buffer)[streams ? at + index : 0] += random_at(seed, index);
        }
        usleep((useconds_t)(1e6 * draw_seconds(random_at(seed, draws++))));
    }
    return NULL;
}

int main(void) {
    pthread_t thread;
    for (long cpu = 1; cpu < sysconf(_SC_NPROCESSORS_ONLN); cpu++)
        if (pthread_create(&thread, NULL, disturb, NULL) != 0) return EXIT_FAILURE;
    disturb(NULL);
}

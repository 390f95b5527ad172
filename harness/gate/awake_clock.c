#include "harness/gate/awake_clock.h"

#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>

#include "runtime/runtime.h"

static atomic_int was_resumed;

static void note_resumption(int number) {
    (void)number;
    was_resumed = 1;
}

double awake_seconds(void) {
    static double last_reading, seconds;
    double now = clock_seconds();
    if (!last_reading)
        sigaction(SIGCONT, &(struct sigaction){.sa_handler = note_resumption, .sa_flags = SA_RESTART}, NULL);
    else if (atomic_exchange(&was_resumed, 0))
        now = clock_seconds();
    else
        seconds += now - last_reading;
    last_reading = now;
    return seconds;
}

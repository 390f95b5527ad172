// One Slurm job on each node of a fleet. Each has a folder, with a record of kind "job" that says how it
// ended.
#pragma once

#include "common/text.h"

struct fleet_plan {
    const char *nodes, *partition; // a host list such as "node[01-20]"; either may be NULL
    const char *out;
    const char *program; // moebench as the nodes see it
    struct text_list sbatch_flags;
    struct text_list probe, run; // the arguments of each command; no run where there are none
    double job_minutes, queue_minutes;
};

// Submits the jobs and waits for them. Fails only where Slurm or the folder is of no use at all.
bool fleet_run_jobs(const struct fleet_plan *plan, struct error *error);

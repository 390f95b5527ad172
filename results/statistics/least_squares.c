#include "results/statistics/statistics.h"

#include <math.h>
#include <string.h>

enum { MAX_STEPS = 60, MAX_HALVINGS = 8 };
static const double NUDGE = 1e-5, SETTLED = 1e-4;

static double cost_at(const struct least_squares *problem, const double *unknowns) {
    double cost = 0;
    for (int index = 0; index < problem->unknowns; index++)
        cost += pow((unknowns[index] - problem->priors[index]) / problem->prior_sigmas[index], 2) / 2;
    for (int index = 0; index < problem->count; index++) {
        if (!problem->weights[index]) continue;
        double size = fabs(problem->residual(problem->context, index, unknowns)) / problem->noise;
        cost += problem->weights[index] * (size < 1 ? size * size / 2 : size - 0.5);
    }
    return cost;
}

// Gauss-Newton's equations for the step: a row for each unknown, with the right side in the last column.
typedef double equations[MAX_UNKNOWNS][MAX_UNKNOWNS + 1];

static void linearise(const struct least_squares *problem, double *unknowns, equations rows) {
    int size = problem->unknowns;
    memset(rows, 0, sizeof(equations));
    for (int index = 0; index < problem->count; index++) {
        if (!problem->weights[index]) continue;
        double residual = problem->residual(problem->context, index, unknowns), slopes[MAX_UNKNOWNS];
        double weight = problem->weights[index] / (problem->noise * fmax(problem->noise, fabs(residual)));
        for (int row = 0; row < size; row++) {
            double kept = unknowns[row];
            unknowns[row] += NUDGE;
            slopes[row] = (problem->residual(problem->context, index, unknowns) - residual) / NUDGE;
            unknowns[row] = kept;
        }
        for (int row = 0; row < size; row++) {
            for (int column = 0; column < size; column++)
                rows[row][column] += weight * slopes[row] * slopes[column];
            rows[row][size] -= weight * slopes[row] * residual;
        }
    }
    for (int row = 0; row < size; row++) {
        double firmness = pow(problem->prior_sigmas[row], -2);
        rows[row][row] += firmness;
        rows[row][size] -= firmness * (unknowns[row] - problem->priors[row]);
        if (unknowns[row] >= problem->limits[row] && rows[row][size] > 0)
            rows[row][row] = 1e30; // held at its limit
    }
}

// The priors make the matrix positive definite, so elimination needs no pivoting.
static void eliminate(equations rows, int size, double *step) {
    for (int pivot = 0; pivot < size; pivot++)
        for (int row = 0; row < size; row++) {
            double factor = row == pivot ? 0 : rows[row][pivot] / rows[pivot][pivot];
            for (int column = pivot; column <= size; column++)
                rows[row][column] -= factor * rows[pivot][column];
        }
    for (int row = 0; row < size; row++) step[row] = rows[row][size] / rows[row][row];
}

void least_squares_solve(const struct least_squares *problem, double *unknowns) {
    double cost = cost_at(problem, unknowns), gain = INFINITY;
    for (int round = 0; round < MAX_STEPS && gain > SETTLED; round++) {
        equations rows;
        double step[MAX_UNKNOWNS] = {0}, tried[MAX_UNKNOWNS];
        linearise(problem, unknowns, rows);
        eliminate(rows, problem->unknowns, step);
        gain = 0;
        for (int halvings = 0; halvings < MAX_HALVINGS && !(gain > 0); halvings++) {
            for (int index = 0; index < problem->unknowns; index++)
                tried[index] = fmin(unknowns[index] + ldexp(step[index], -halvings), problem->limits[index]);
            gain = cost - cost_at(problem, tried);
        }
        if (!(gain > 0)) return;
        memcpy(unknowns, tried, problem->unknowns * sizeof *unknowns);
        cost -= gain;
    }
}

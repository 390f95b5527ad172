// The records that a report adds to those of the user.
#pragma once

#include "results/record/record.h"

// The record of `advise`, or NULL with the error. An `engine` of NULL is the default one.
struct record *advice_for_report(struct records records, const char *model, const char *engine,
                                 struct error *error);

// The verdicts on the built-in claims, which go with advice, unless there is a record of claims.
bool records_add_claims(struct records *records, struct error *error);

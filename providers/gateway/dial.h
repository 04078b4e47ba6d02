/* The one way in which a host that the sandbox named is resolved and connected to. It blocks. */
#pragma once

#include "common/destination.h"
#include "common/options.h"

/*
 * A non-blocking socket, connected to `reached`. Otherwise -1, with STATUS_FORBIDDEN if it was the rules that stood in
 * the way; the error then names the rule to add.
 */
int dial_if_allowed(struct words rules, const struct destination *wanted, struct destination *reached,
                    struct error *error);

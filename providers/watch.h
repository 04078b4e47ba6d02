/* Waiting for an attempt to end, and meanwhile telling the broker of refused connections and of idleness. */
#pragma once

#include "providers/report.h"

/* `idle_ms` is 0 for no idle timeout. False if the job is cancelled first. */
bool watch_until_end(const struct subject *subject, uint64_t idle_ms);

/* Quantities as people write them. */
#pragma once

#include <stdint.h>

#include "common/error.h"
#include "common/memory.h"

/* "1000" */
bool units_count(const char *text, uint64_t *count, struct error *error);
/* "250ms", "1.5s", "15m", "1h30m", "7d"; a bare number is seconds. */
bool units_duration_ms(const char *text, uint64_t *duration_ms, struct error *error);
/* "512", "64K", "512M", "2GiB": powers of 1,024. */
bool units_bytes(const char *text, uint64_t *bytes, struct error *error);
const char *units_describe_duration(uint64_t duration_ms, struct arena *arena);

/* The commands about the harness. Each starts a broker for as long as it runs, if none is up. */
#pragma once

#include "broker/cli/cli.h"

extern const struct command chat_commands[], memory_commands[], benchmark_commands[];

/* For a command with flags of its own, whose struct must start with a struct flags. */
/* clang-format off */
#define BROKER_OPTIONS \
    { "url", "URL", OPTION_TEXT, FLAG_AT(url), "the broker (SHOAL_URL), with the key in SHOAL_API_KEY" }, \
    { "data-dir", "DIR", OPTION_TEXT, FLAG_AT(data_dir), "the local broker's data directory (SHOAL_DATA_DIR)" }
/* clang-format on */

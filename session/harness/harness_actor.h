/* The harness: a model loop with tools under policy. docs/harness.md describes it. */
#pragma once

#define HARNESS_ACTOR "harness"

/* What the provider actor leaves in a sandbox for the driver of an agent. */
#pragma once

#include "common/sandbox_files.h"

/* A directory that lasts across attempts; and the user's settings, as JSON, by their paths in the home. */
#define GUEST_STATE GUEST_ROOT "/state"
#define GUEST_SETTINGS GUEST_ROOT "/settings"
/* Where that directory is, and a program that was found on the host. */
#define STATE_VARIABLE "SHOAL_STATE"
#define PROGRAM_VARIABLE "SHOAL_PROGRAM"
/* The protocol that has no program, since the harness runs the agent's loop. */
#define PLANNER_PROTOCOL "planner"

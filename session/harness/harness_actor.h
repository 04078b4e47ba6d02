/* The harness: a model loop with tools under policy. docs/harness.md describes it. */
#pragma once

#define HARNESS_ACTOR "harness"

/* For questions and approvals, when a conversation names no session. Its successors are "harness-2" and so on. */
#define INBOX_SESSION "harness"

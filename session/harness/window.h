/*
 * Fitting a history into a model's context. Old outputs of tools give way first, and then the oldest exchanges, whole,
 * so that what is left still obeys the APIs' rules. The stored history is never changed.
 */
#pragma once

#include "session/harness/transcript.h"

/* What the model is sent in place of an elided output, and before a history that has lost entries. */
#define OUTPUT_ELIDED "[This output was left out to save room. Use the tool again if you need it.]"
#define ENTRIES_DROPPED "[The start of this conversation was left out to save room.]"

enum {
    /* Low for English and code, and about right for Chinese. */
    BYTES_A_TOKEN = 3,
};

/* The bytes of what is neither elided nor dropped. */
size_t window_size(const struct transcript *transcript);
/* Marks entries. False if the messages of this run and the latest exchange are too large by themselves. */
bool window_fit(struct transcript *transcript, size_t size_max);
bool window_has_dropped(const struct transcript *transcript);
/* An ENTRY_OUTPUT's text as the model is to have it: a JSON string. */
struct slice window_output(const struct entry *entry);

/*
 * Keeps the provider actor in step with what is stored. Jobs follow from records, and are all safe to repeat, so a job
 * that finds no actor is dropped: when one attaches, it is told everything again.
 */
#pragma once

#include "broker/room.h"

#define PROVIDER_ACTOR "provider"

/* An open object that tells the actor which attempt of which sandbox a job is about. */
struct buffer sandbox_identify(const struct room *room, const struct member *member);

/* Whether a sandbox's home is another node, to which there is no link now. */
bool sandbox_is_out_of_reach(const struct broker *broker, uint64_t home);

void sandboxes_observe(struct room *room, const struct record *record);
void sandboxes_remove_all(struct room *room);
/* Has its live sandboxes that no job watches watched again, and adds their ids to `adopted` unless that is NULL. */
void sandboxes_watch(struct room *room, bool is_dry_run, struct buffer *adopted);
/* The same for every session, in a moment. */
void sandboxes_watch_soon(struct broker *broker);
/* Has every live sandbox that no job watches watched again, and gives the parameters for the sweep that follows. */
void sandboxes_adopt(struct broker *broker, bool is_dry_run, struct buffer *params);
/* Both of those, when an actor attaches. */
void sandboxes_reconcile(struct broker *broker);
/* The same at regular intervals; and standalone sandboxes that ended long ago are forgotten. */
void sandboxes_tend(struct broker *broker);

/*
 * Keeps the provider actor in step with what is stored. Jobs follow from records, and are all safe to repeat, so a job
 * that finds no actor is dropped: when one attaches, it is told everything again.
 */
#pragma once

#include "broker/room.h"

#define PROVIDER_ACTOR "provider"

void sandboxes_observe(struct room *room, const struct record *record);
void sandboxes_remove_all(struct room *room);
void sandboxes_reconcile(struct broker *broker);

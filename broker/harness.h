/* The broker's side of the harness actor: its settings, and saying whom each of its jobs acts for. */
#pragma once

#include "broker/call.h"
#include "broker/document.h"
#include "common/actor.h"

extern const struct actor_kind harness_actor;

/* Makes the JSON that jobs get, from the environment and from `harness:` in the configuration; `mapping` may be NULL.
 */
bool harness_configure(const struct document *document, const struct node *mapping, struct slice *section,
                       struct arena *arena, struct error *error);

/* Opens a job's object, with the settings and the caller. */
void harness_open_job(struct broker *broker, struct slice caller, struct buffer *job);
/* Passes the call on to the actor's job of the same name. */
bool handle_harness_job(struct call *call);
/* The same for one that can run a conversation, which is also told of prices and, if a member calls, of that. */
bool handle_conversation_job(struct call *call);
/* The actor has attached. */
void harness_reconcile(struct broker *broker);
/* The same for one tenant, which has become known since. */
void harness_recover(struct broker *broker, const struct tenant *tenant);

/* Turns the actor's peer into the caller that it acts for, as harness_open_job named that. */
bool harness_admit_for(struct peer *peer, struct json caller, struct error *error);
/* The part of that which follows the check of the actor, which another broker may have made. */
bool harness_seat_for(struct peer *peer, struct json caller, struct error *error);

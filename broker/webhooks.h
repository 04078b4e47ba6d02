/* Feeds each webhook its events, one at a time and in order, through the webhook actor. Failures retry for ever. */
#pragma once

#include "broker/room.h"

#define WEBHOOK_ACTOR "webhook"

/* Posts what is due. Returns when it next has work, or CLOCK_NEVER. */
uint64_t webhooks_serve(struct room *room);
/* Adds `failures` and `lastError` to an open object. */
void webhooks_render_health(struct room *room, uint64_t id, struct buffer *out);
void webhooks_forget(struct room *room);

/* The nng door: the method table over REQ/REP, for actors and, with --nng, for anyone; and events over PUB. */
#pragma once

#include "broker/broker.h"

#define NNG_INSIDE_URL "inproc://shoal-actors"

bool nng_door_start(struct broker *broker, struct error *error);
void nng_door_stop(struct broker *broker);
/* A subscriber that falls behind misses events, which their seq shows. */
void nng_door_publish(struct broker *broker, struct slice session_id, struct slice event);

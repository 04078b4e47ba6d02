/* Calls and jobs that another broker has to answer. */
#pragma once

#include "broker/auth.h"
#include "broker/call.h"

struct cluster;

/*
 * Whether this broker is the one to answer for a session of the peer's tenant; if so it gives the room, or NULL if
 * there is no such session. A handler returns the failure as it is, and must have changed nothing: the call is then
 * made wherever it belongs, with the caller's credential if that is the API key or an actor's.
 */
bool room_seek(struct peer *peer, struct slice id, struct room **room, struct error *error);
/* After room_seek has failed for a caller with no credential yet: it is to show this claim, or to act for this caller.
 */
void errand_show_claim(const struct peer *peer, const struct claim *claim, const struct error *error);
void errand_act_for(const struct peer *peer, struct json caller, const struct error *error);

/*
 * For a handler that covers the sessions of all brokers. Gives an array of the results of the same call at each other
 * one, where it gives an empty array. Its failure is like that of room_seek.
 */
bool call_gather(struct call *call, struct json *results);

/* Carries on with a call that has failed with STATUS_ELSEWHERE. It is resumed or answered later. */
void detour_begin(struct parked *parked);
/* Accepts NULL. */
void detour_free(struct detour *detour);

/* Makes the call at every other broker that can be reached, and takes no answer. */
void errands_tell_all(struct cluster *cluster, const char *method, struct slice params);

/* Sends the jobs for other nodes whose causes are stored. */
void errands_send_jobs(struct cluster *cluster);
bool errands_have_jobs(const struct cluster *cluster);
/* Fails those that have not left. */
void errands_drop_jobs(struct cluster *cluster);

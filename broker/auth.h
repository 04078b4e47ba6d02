/* From what a caller shows to who it is. */
#pragma once

#include "broker/peer.h"

struct claim {
    struct slice token, session_id, name;
    unsigned protocol;
    bool is_orchestrator;
    bool may_create;        /* An unknown session. */
    bool is_registering;    /* The name need not be registered yet. */
    struct slice published; /* The agent whose A2A routes the request came to. */
    struct tenant tenant;   /* The one that the URL of those routes names. Elsewhere only the token names one. */
};

/* Among whose sessions the claim is to be tried. */
struct tenant auth_tenant_of(const struct broker *broker, const struct claim *claim);
/* Whether the session's owner is to judge it. A guess at the API key is refused here, where its source is known. */
bool auth_may_pass_on(const struct peer *peer, const struct claim *claim);

/* Gives the peer its credential and its seat. On failure it has neither, and may try again. */
bool auth_admit(struct peer *peer, const struct claim *claim, struct error *error);
/* For a door whose every request brings credentials. Fills in the rest of the claim from the call. */
bool auth_admit_call(struct call *call, struct claim claim);

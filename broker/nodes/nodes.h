/*
 * The machines that can run sandboxes, as this broker knows them: itself, the other brokers, and the nodes that are
 * attached to any of them. None of it is stored. See docs/nodes.md.
 */
#pragma once

#include "broker/actors.h"

/* In a sandbox's home, tells an attached node from a broker. */
#define NODE_ATTACHED (1ull << 48)
/* An attached node is one actor, whose kind is this and its id. It has the provider's jobs and the workspace actor's.
 */
#define NODE_KIND_PREFIX "node."
#define BROKER_NODE_NAME "broker"

struct machine {
    struct table_entry entry;
    uint64_t id;
    uint64_t via;        /* The other broker that last spoke for it; 0 where it is this one's. */
    struct actor *actor; /* Where it is this one's. */
    bool is_reported;    /* By that other broker, lately. */

    /* What it says of itself. The name is absent until it has. */
    struct slice name, providers; /* A broker lists no providers, and has them all. */
    struct number capacity;
    bool sees_content;
    struct slice stock;  /* JSON: the paths of its volumes and snapshots. */
    struct slice counts; /* JSON, from another broker: the live sandboxes of its sessions, by node. */

    uint64_t own_count; /* The same of this broker's sessions. */
    uint64_t heard_ms, absent_ms, swept_ms, sweep_job_id;
    bool is_awaited; /* A live sandbox may have its home there. */
};

struct nodes {
    struct broker *broker;
    struct table machines;
    struct machine *own;
    uint64_t tended_ms, reported_ms;
    bool has_news; /* For the other brokers. */
};

/* After cluster_start. It cannot fail. */
bool nodes_start(struct broker *broker);
/* Accepts a broker that never got that far. */
void nodes_free(struct broker *broker);
/* Often, while the store is writable: sweeps, reports, and ends the sandboxes of machines that are lost. */
void nodes_tend(struct broker *broker);

/* The machine that a sandbox's home means. It is added if it is unknown. */
struct machine *machine_at(struct nodes *nodes, uint64_t home);
bool machine_is_up(const struct machine *machine);
/* From what a node sent with actor.describe, or machine_emit wrote. Members that are absent change nothing. */
void machine_read(struct machine *machine, struct json about);
/* Into an open object. */
void machine_emit(const struct machine *machine, struct buffer *out);
/* As people see it: twelve digits. */
const char *node_id_text(uint64_t id, struct arena *arena);
/* The silence after which a machine is given no more work. */
uint64_t nodes_silence_ms(const struct broker *broker);

/* The attached node that an actor's kind names, or NULL. */
struct machine *machine_of_kind(struct broker *broker, struct slice kind);
/* This broker's own or an attached one, by its actor's connection; or NULL. */
struct machine *machine_of_peer(const struct peer *peer);
/* Its actor has attached here. */
void machine_arrive(struct broker *broker, struct machine *machine);
/* Where a job is for an attached node, turns `node` and `kind` into the broker that has it and its actor there. */
bool nodes_find_way(struct broker *broker, uint64_t *node, const char **kind, struct arena *arena, struct error *error);
/* The parameters of provider.sweep that make it describe its node. */
void nodes_emit_sweep(const struct broker *broker, struct buffer *params);

/*
 * A remote A2A agent as a member. Its mailbox is the queue of what is still to be sent: a message leaves it in the same
 * step in which its answer is stored, so a restart loses neither.
 */
#pragma once

#include "session/a2a/state.h"

/* What the remote agent has made of a thread's message. */
struct a2a_news {
    enum a2a_phase phase;
    struct slice task_id, context_id;
    struct slice payload; /* JSON: its answer, its question, or why it failed. */
};

/* Registers it, or changes an earlier one of that name. Only the key is read of `wanted`'s entry. */
bool a2a_remote_set(struct session *session, const struct a2a_remote *wanted, struct error *error);
/* NULL once it has been unregistered. */
struct member *a2a_remote_member(const struct session *session, struct slice name);
void a2a_remote_forget(struct session *session, const struct a2a_remote *remote);
/* Gives each idle thread its sender's next message, and frees the threads of senders that have gone. */
void a2a_remote_assign(struct session *session, struct a2a_remote *remote);

/* NULL if nobody wants it sent or answered any more. */
const struct message *a2a_thread_message(const struct session *session, const struct a2a_remote *remote,
                                         const struct a2a_thread *thread);
/* For a thread that has a message. False, with nothing lost, if the sender has no room for the answer. */
bool a2a_thread_advance(struct session *session, struct a2a_remote *remote, struct a2a_thread *thread,
                        const struct a2a_news *news, struct error *error);
/* Lets the thread's message go. With a reason, that becomes a dead letter. */
void a2a_thread_drop(struct session *session, struct a2a_remote *remote, struct a2a_thread *thread, const char *why);

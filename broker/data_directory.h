/* The directory that holds a broker's keys, sockets, private Redis and sandboxes. */
#pragma once

#include <sys/types.h>

#include "common/error.h"
#include "common/memory.h"
#include "common/sandbox_files.h"

/* Paths within it, besides BROKER_SOCKET. */
#define DATA_ACTOR_SOCKET "actors.sock"
#define DATA_EVENT_SOCKET "events.sock"
#define DATA_LOG "broker.log"
#define DATA_LOCK "broker.lock"
#define DATA_RESTORING "restoring" /* Is there until a restore has finished. */

/* The flag's value, else $SHOAL_DATA_DIR, else the user's state directory; absolute. It need not exist. */
const char *data_directory_locate(const char *flag, struct arena *arena);
/* Makes it, and locks it for as long as this process lives. Returns its canonical path; NULL if it is in use. */
const char *data_directory_claim(const char *path, struct arena *arena, struct error *error);
/* Sets its link to the content directory, which it makes if it can; NULL removes the link. See common/content.h. */
bool data_directory_link_content(const char *path, const char *content, struct arena *arena, struct error *error);
/* The broker that holds it: 0 if there is none, and -1 if that runs in another pid namespace. */
pid_t data_directory_owner(const char *path);

/* The variable's value, else the file's content. With `create`, a missing file is made. NULL on failure. */
const char *data_directory_api_key(const char *path, bool create, struct arena *arena, struct error *error);
const char *data_directory_master_key(const char *path, bool create, struct arena *arena, struct error *error);
/* Twelve hexadecimal digits that name it among the nodes on one Redis, made when first asked for. NULL on failure. */
const char *data_directory_node(const char *path, struct arena *arena, struct error *error);

/* What `--redis` says. */
#pragma once

#include "common/error.h"
#include "common/memory.h"

/* Each may be NULL. */
struct redis_login {
    const char *user, *password, *database;
};

struct redis_url {
    const char *path;         /* Of a unix socket; or else: */
    struct slice hosts;       /* HOST[:PORT], with commas between. */
    const char *default_port; /* For those. */
    const char *master;       /* If the hosts are Sentinels, the name that they know it by. */
    struct redis_login login, sentinel_login;
    const char *description; /* Without any password. */
};

/*
 * unix://PATH
 * redis://[[USER]:PASSWORD@]HOSTS[/DB]
 * redis+sentinel://[[USER]:PASSWORD@]HOSTS/NAME[/DB][?sentinel-auth=[USER:]PASSWORD]
 */
bool redis_url_parse(const char *text, struct redis_url *url, struct arena *arena, struct error *error);

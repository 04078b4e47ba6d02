#include "providers/gateway/activity.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/file.h"
#include "providers/gateway/gateway.h"

enum {
    PAUSE_MS = 300,
};

void activity_note(void)
{
    static _Atomic uint64_t next_ms;
    uint64_t now_ms = clock_steady_ms(), due_ms = next_ms;
    if (now_ms < due_ms || !atomic_compare_exchange_strong(&next_ms, &due_ms, now_ms + PAUSE_MS))
        return;
    DESCRIPTOR_AUTO int file = open(GATEWAY_ACTIVITY_FILE, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (file >= 0)
        futimens(file, NULL);
}

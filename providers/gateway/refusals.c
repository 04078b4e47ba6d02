#include "providers/gateway/refusals.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/emit.h"
#include "common/file.h"
#include "common/redact.h"
#include "providers/gateway/gateway.h"

enum {
    WINDOW_MS = 1000,
    WINDOW_COUNT_MAX = 20,
    FILE_SIZE_MAX = 256 * 1024,
};

bool refusals_init(struct refusals *refusals, struct words secrets, struct arena *arena, struct error *error)
{
    *refusals = (struct refusals){ .lock = PTHREAD_MUTEX_INITIALIZER, .flush_delay_seconds = 1 };
    /* A host is recorded in lower case, and so is a secret within one. */
    for (size_t index = 0; index < secrets.count; index++) {
        char *lowered = arena_text(arena, slice_of(secrets.items[index]));
        for (char *at = lowered; *at; at++)
            *at = (char)tolower((unsigned char)*at);
        if (*lowered)
            words_add(&refusals->secrets, lowered, arena);
    }
    refusals->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    return refusals->timer >= 0 || fail_errno(error, "cannot make a timer");
}

static void set_timer(const struct refusals *refusals, time_t seconds)
{
    timerfd_settime(refusals->timer, 0, &(struct itimerspec){ .it_value.tv_sec = seconds }, NULL);
}

static bool append_line(struct refusals *refusals, const struct destination *destination, const char *reason,
                        uint64_t omitted)
{
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer line = { 0 };
    emit_open(&line, NULL, '{');
    emit_string(&line, "host", redact_text(refusals->secrets, slice_of(destination->host), &arena));
    emit_number(&line, "port", destination->port);
    emit_string(&line, "reason", redact_text(refusals->secrets, slice_of(reason), &arena));
    emit_number_if(&line, "omitted", omitted);
    buffer_append_text(&line, "}\n");
    DESCRIPTOR_AUTO int file =
        open(GATEWAY_REFUSALS_FILE, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (file < 0 || !descriptor_write_all(file, buffer_slice(&line)))
        return false;
    refusals->file_size = (uint64_t)lseek(file, 0, SEEK_CUR);
    return true;
}

void refusals_add(struct refusals *refusals, const struct destination *destination, const char *reason)
{
    pthread_mutex_lock(&refusals->lock);
    uint64_t now_ms = clock_steady_ms();
    if (now_ms - refusals->window_start_ms >= WINDOW_MS) {
        refusals->window_start_ms = now_ms;
        refusals->window_count = 0;
    }
    bool has_room = refusals->window_count++ < WINDOW_COUNT_MAX && refusals->file_size < FILE_SIZE_MAX;
    if (!(has_room && append_line(refusals, destination, reason, 0)) && refusals->omitted++ == 0)
        set_timer(refusals, refusals->flush_delay_seconds);
    pthread_mutex_unlock(&refusals->lock);
}

void refusals_flush(struct refusals *refusals)
{
    ARENA_AUTO struct arena arena = { 0 };
    pthread_mutex_lock(&refusals->lock);
    const char *reason = arena_format(&arena, "%" PRIu64 " more refusals were left out", refusals->omitted);
    if (refusals->omitted && append_line(refusals, &(struct destination){ 0 }, reason, refusals->omitted))
        refusals->omitted = 0;
    /* Once the file is full each count waits twice as long as the last, which bounds these lines too. */
    if (refusals->file_size >= FILE_SIZE_MAX)
        refusals->flush_delay_seconds *= 2;
    set_timer(refusals, refusals->omitted ? refusals->flush_delay_seconds : 0);
    pthread_mutex_unlock(&refusals->lock);
}

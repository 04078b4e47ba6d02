#include "broker/metrics.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

#include "broker/actor_threads.h"
#include "broker/actors.h"
#include "common/file.h"
#include "common/version.h"

/* The last stands for any other. */
static const char *const ending_reasons[] = { "exited",    "killed",       "out_of_memory", "timed_out", "lost",
                                              "cancelled", "spawn_failed", "idle",          "other" };
_Static_assert(COUNT_OF(ending_reasons) <= ENDING_REASONS_MAX, "each reason has a counter");

static const struct {
    enum record_type type;
    const char *name, *help;
} counted_records[] = {
    { RECORD_MESSAGE, "shoal_messages_total", "Messages accepted. A broadcast counts once." },
    { RECORD_RETURNED, "shoal_messages_returned_total", "Deliveries that were not acknowledged, and are made again." },
    { RECORD_PARKED, "shoal_messages_parked_total", "Messages that became dead letters." },
    { RECORD_PUBLISHED, "shoal_publications_total", "Publications to topics." },
    { RECORD_TASK_ADDED, "shoal_tasks_added_total", "Tasks added to queues." },
    { RECORD_CREATED, "shoal_sessions_created_total", "Sessions created, the broker's own among them." },
    { RECORD_SPAWNED, "shoal_sandboxes_spawned_total", "Agents spawned." },
    { RECORD_RESTARTED, "shoal_sandboxes_restarted_total", "Further attempts of spawned agents." },
};

struct census {
    uint64_t open, closed, damaged, agents, sandboxes, messages, mail_bytes, data_bytes, journal_bytes;
};

void counters_add_ending(struct counters *counters, struct slice reason)
{
    size_t index = 0;
    while (index + 1 < COUNT_OF(ending_reasons) && !slice_is(reason, ending_reasons[index]))
        index++;
    counters->endings[index]++;
}

static void describe(struct buffer *out, const char *name, const char *help)
{
    buffer_format(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, strstr(name, "_total") ? "counter" : "gauge");
}

static void emit_metric(struct buffer *out, const char *name, uint64_t value, const char *help)
{
    describe(out, name, help);
    buffer_format(out, "%s %" PRIu64 "\n", name, value);
}

static void emit_counters(const struct counters *counters, struct buffer *out)
{
    for (size_t index = 0; index < COUNT_OF(counted_records); index++)
        emit_metric(out, counted_records[index].name, counters->records[counted_records[index].type],
                    counted_records[index].help);
    describe(out, "shoal_sandboxes_ended_total", "Spawned agents whose last attempt has ended.");
    for (size_t index = 0; index < COUNT_OF(ending_reasons); index++)
        buffer_format(out, "shoal_sandboxes_ended_total{reason=\"%s\"} %" PRIu64 "\n", ending_reasons[index],
                      counters->endings[index]);
    describe(out, "shoal_errors_total", "Calls that failed, the actors' among them.");
    for (enum status status = STATUS_OK + 1; status < COUNT_OF(counters->errors); status++)
        buffer_format(out, "shoal_errors_total{reason=\"%s\"} %" PRIu64 "\n", status_reason(status),
                      counters->errors[status]);
}

static void count_room(const struct room *room, struct census *census)
{
    const struct session *session = room->session;
    census->damaged += room->ledger.damage.size > 0;
    census->journal_bytes += room->ledger.journal_bytes;
    if (!room_is_usable(room))
        return;
    if (!is_reserved(room->id))
        ++*(session->closed_ms ? &census->closed : &census->open);
    census->agents += session->members.count - 1; /* One is the orchestrator. */
    census->sandboxes += session->live_sandboxes;
    census->messages += session->mail_count;
    census->mail_bytes += session->mail_bytes;
    census->data_bytes += session->data_bytes;
}

static void emit_sessions(const struct broker *broker, struct buffer *out)
{
    struct census census = { 0 };
    TABLE_EACH (struct room, room, &broker->rooms)
        count_room(room, &census);
    describe(out, "shoal_sessions", "Sessions that this broker owns.");
    buffer_format(out,
                  "shoal_sessions{state=\"open\"} %" PRIu64 "\nshoal_sessions{state=\"closed\"} %" PRIu64
                  "\nshoal_sessions{state=\"damaged\"} %" PRIu64 "\n",
                  census.open, census.closed, census.damaged);
    emit_metric(out, "shoal_sessions_limit", broker->settings.sessions.value, "The setting max-sessions.");
    emit_metric(out, "shoal_agents", census.agents, "Registered and spawned agents, ended or not.");
    emit_metric(out, "shoal_sandboxes", census.sandboxes, "Sandboxes that are starting or running.");
    emit_metric(out, "shoal_mailbox_messages", census.messages, "Messages that wait in mailboxes.");
    emit_metric(out, "shoal_mailbox_bytes", census.mail_bytes, "Their size.");
    emit_metric(out, "shoal_data_bytes", census.data_bytes, "The size of context, tasks and questions.");
    emit_metric(out, "shoal_journal_bytes", census.journal_bytes, "About what the sessions take in Redis.");
}

static void emit_store(const struct store *store, struct buffer *out)
{
    emit_metric(out, "shoal_store_up", store->is_up, "Whether Redis answers.");
    emit_metric(out, "shoal_store_full", store->is_full, "Whether Redis is at its maxmemory.");
    emit_metric(out, "shoal_store_rounds_total", store->next_ticket - 1, "Group commits sent to Redis.");
    emit_metric(out, "shoal_store_failures_total", store->failure_count, "Times that Redis became unavailable.");
}

static void emit_actors(struct broker *broker, struct buffer *out)
{
    describe(out, "shoal_actor_up", "Whether an actor of the kind is attached.");
    for (struct slice rest = SLICE(ACTOR_KINDS); rest.data;) {
        struct slice kind = slice_split(&rest, ',');
        buffer_format(out, "shoal_actor_up{kind=\"%.*s\"} %d\n", SLICE_ARGS(kind),
                      actor_get(broker, kind)->connection_id != 0);
    }
    emit_metric(out, "shoal_actor_jobs", broker->jobs.count, "Unfinished jobs. Each live sandbox has one.");
}

static uint64_t resident_bytes(void)
{
    BUFFER_AUTO struct buffer sizes = { 0 };
    struct error ignored;
    file_read(AT_FDCWD, "/proc/self/statm", 256, &sizes, &ignored);
    return strtoull(strchrnul(buffer_text(&sizes), ' '), NULL, 10) * (uint64_t)getpagesize();
}

static void emit_cpu_time(struct buffer *out, const char *name, clockid_t clock, const char *help)
{
    struct timespec time = { 0 };
    clock_gettime(clock, &time);
    describe(out, name, help);
    buffer_format(out, "%s %jd.%03ld\n", name, (intmax_t)time.tv_sec, time.tv_nsec / 1000000);
}

static void emit_process(struct broker *broker, struct buffer *out)
{
    struct rlimit files = { 0 };
    getrlimit(RLIMIT_NOFILE, &files);
    emit_cpu_time(out, "shoal_loop_cpu_seconds_total", CLOCK_THREAD_CPUTIME_ID,
                  "CPU time of the one thread that carries messages.");
    emit_cpu_time(out, "process_cpu_seconds_total", CLOCK_PROCESS_CPUTIME_ID, "CPU time of all threads.");
    emit_metric(out, "process_resident_memory_bytes", resident_bytes(), "Resident memory, without Redis.");
    emit_metric(out, "process_max_fds", files.rlim_cur, "The limit on open descriptors.");
    emit_metric(out, "process_start_time_seconds", broker->counters.started_wall_ms / 1000,
                "When the broker started, since 1970.");
}

void metrics_emit(struct broker *broker, struct buffer *out)
{
    describe(out, "shoal_build_info", "Always 1.");
    buffer_append_text(out, "shoal_build_info{version=\"" SHOAL_RELEASE "\"} 1\n");
    emit_metric(out, "shoal_connections", broker->connection_count, "Open connections of clients.");
    emit_counters(&broker->counters, out);
    emit_sessions(broker, out);
    emit_store(&broker->store, out);
    emit_actors(broker, out);
    emit_process(broker, out);
}

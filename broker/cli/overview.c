#include "broker/cli/overview.h"

#include "agent-client/commands/agents.h"
#include "common/units.h"

enum {
    EVENTS_READ = 100,
    SHORT_LIST_MAX = 5,
    QUESTION_SIZE_MAX = 200,
};

static struct json keep(struct overview *overview, struct json json)
{
    json.text.data = arena_text(&overview->arena, json.text);
    return json;
}

/* Keeps the result, or with a key that member of it. */
static bool ask(struct overview *overview, struct invocation *invocation, const char *method, const char *key,
                struct json *answer)
{
    if (!invoke(invocation, method))
        return false;
    *answer = keep(overview, key ? scan_get(invocation->result, key) : invocation->result);
    return true;
}

static struct invocation *in_session(const struct overview *overview, struct invocation *invocation)
{
    emit_text(&invocation->params, "sessionId", overview->session_id);
    return invocation;
}

static const char *choose_session(struct overview *overview, const char *wanted)
{
    struct json chosen = { 0 };
    SCAN_EACH (entry, overview->sessions) {
        if (wanted && scan_string_is(scan_get(entry.value, "sessionId"), slice_of(wanted)))
            return arena_text(&overview->arena, slice_of(wanted));
        if (!chosen.kind || scan_get(chosen, "closedAt").kind || !scan_get(entry.value, "closedAt").kind)
            chosen = entry.value;
    }
    return member_text(chosen, "sessionId", &overview->arena);
}

static bool read_events(struct overview *overview, struct invocation *invocation)
{
    uint64_t last = scan_number(scan_get(overview->session, "lastEventSeq"));
    emit_number(&invocation->params, "after", last - lesser(last, EVENTS_READ));
    if (ask(overview, in_session(overview, invocation), "events.read", "events", &overview->events))
        return true;
    /* Fewer are kept than that. */
    return error_of(invocation)->status == STATUS_GAP &&
           ask(overview, in_session(overview, invocation), "events.read", "events", &overview->events);
}

static bool read_session(struct overview *overview, struct invocation *invocation)
{
    return ask(overview, in_session(overview, invocation), "session.get", NULL, &overview->session) &&
           ask(overview, in_session(overview, invocation), "queue.list", "queues", &overview->queues) &&
           ask(overview, in_session(overview, invocation), "question.inbox", "questions", &overview->questions) &&
           read_events(overview, invocation);
}

bool overview_read(struct overview *overview, struct invocation *invocation, const char *session_id)
{
    *overview = (struct overview){ .session_id = "" };
    if (!ask(overview, invocation, "broker.status", NULL, &overview->status) ||
        !cli_list_sessions(invocation, &overview->sessions))
        return false;
    overview->sessions = keep(overview, overview->sessions);
    overview->session_id = choose_session(overview, session_id);
    emit_raw(&invocation->params, "state", SLICE("[\"creating\",\"running\",\"stopped\"]"));
    return ask(overview, invocation, "sandbox.list", "sandboxes", &overview->standalone) &&
           (!*overview->session_id || read_session(overview, invocation));
}

static size_t place_of_session(const struct overview *overview)
{
    size_t place = 0;
    SCAN_EACH (entry, overview->sessions) {
        if (scan_string_is(scan_get(entry.value, "sessionId"), slice_of(overview->session_id)))
            break;
        place++;
    }
    return place;
}

/* A run of a list's items, as a list. */
static struct json part_of(struct overview *overview, struct json list, size_t first, size_t count)
{
    BUFFER_AUTO struct buffer part = { 0 };
    size_t index = 0;
    emit_open(&part, NULL, '[');
    SCAN_EACH (entry, list) {
        if (index >= first && index - first < count)
            emit_raw(&part, NULL, entry.value.text);
        index++;
    }
    emit_close(&part, ']');
    return keep(overview, (struct json){ buffer_slice(&part), KIND_ARRAY });
}

const char *overview_neighbour(struct overview *overview, int step)
{
    size_t count = greater(scan_count(overview->sessions), 1);
    SCAN_EACH (entry, part_of(overview, overview->sessions, (place_of_session(overview) + count + step) % count, 1))
        return member_text(entry.value, "sessionId", &overview->arena);
    return NULL;
}

static void print_line(const char *text)
{
    print_safely(slice_of(text), stdout);
    putchar('\n');
}

static void print_broker(struct overview *overview)
{
    struct arena *arena = &overview->arena;
    struct json status = overview->status;
    size_t open_count = 0, question_count = 0;
    SCAN_EACH (entry, overview->sessions) {
        open_count += !scan_get(entry.value, "closedAt").kind;
        question_count += scan_number(scan_get(entry.value, "questionCount"));
    }
    const char *trouble = member_text(status, "storeError", arena);
    print_line(arena_format(arena, "shoal %s at %s, up %s%s%s", member_text(status, "version", arena),
                            member_text(status, "url", arena),
                            units_describe_duration(scan_number(scan_get(status, "uptimeMs")) / 1000 * 1000, arena),
                            *trouble ? "; THE STORE IS DOWN: " : "", trouble));
    printf("sessions: %zu open   sandboxes: %s (%zu standalone)   connections: %s   questions: %zu\n", open_count,
           member_text(status, "sandboxes", arena), scan_count(overview->standalone),
           member_text(status, "connections", arena), question_count);
}

/* The short lists give the number of lines that they took. */
static size_t print_questions(struct overview *overview, size_t count_max)
{
    struct arena *arena = &overview->arena;
    struct json shown = part_of(overview, overview->questions, 0, count_max);
    SCAN_EACH (entry, shown)
        print_line(arena_format(arena, "? #%s from %s: %s", member_text(entry.value, "id", arena),
                                member_text(entry.value, "from", arena),
                                abridge(member_text(entry.value, "payload", arena), QUESTION_SIZE_MAX, arena)));
    return scan_count(shown);
}

static size_t print_queues(struct overview *overview, size_t count_max)
{
    struct json shown = part_of(overview, overview->queues, 0, count_max);
    if (!scan_count(shown))
        return 0;
    putchar('\n');
    print_list(shown, (const char *const[]){ "QUEUE", "queue", "WAITING", "waiting", "READY", "ready", "LEASED",
                                             "leased", "DONE", "done", "FAILED", "failed", NULL });
    return scan_count(shown) + 2;
}

static size_t print_agent_window(struct overview *overview, size_t rows, size_t *first)
{
    struct json agents = scan_get(overview->session, "agents");
    size_t total = scan_count(agents), count = lesser(total, rows);
    *first = lesser(*first, total - count);
    if (count < total)
        printf("agents %zu to %zu of %zu", *first + 1, *first + count, total);
    putchar('\n');
    print_agents(part_of(overview, agents, *first, count));
    return count + 2;
}

static size_t rows_left(size_t rows, size_t used)
{
    return rows - lesser(rows, used);
}

void overview_print(struct overview *overview, size_t rows, size_t *first_agent)
{
    print_broker(overview);
    if (!*overview->session_id) {
        puts("\nThere is no session. Start a team with `shoal run TEAM.yaml`.");
        return;
    }
    print_line(arena_format(&overview->arena, "session %s (%zu of %zu): %s", overview->session_id,
                            place_of_session(overview) + 1, scan_count(overview->sessions),
                            member_text(overview->session, "state", &overview->arena)));
    size_t short_list_max = lesser(rows / 10, SHORT_LIST_MAX), event_count = scan_count(overview->events);
    rows = rows_left(rows, 3 + print_questions(overview, short_list_max));
    rows = rows_left(rows, print_queues(overview, short_list_max));
    /* Events get a third of what is left, and whatever the agents do not need. */
    rows = rows_left(rows, print_agent_window(overview, rows_left(rows - rows / 3, 2), first_agent));
    if (rows)
        putchar('\n');
    size_t shown = lesser(rows_left(rows, 1), event_count);
    SCAN_EACH (entry, part_of(overview, overview->events, event_count - shown, shown))
        print_event(entry.value);
}

void overview_print_json(const struct overview *overview)
{
    const struct {
        const char *key;
        struct json value;
    } parts[] = { { "broker", overview->status },        { "sessions", overview->sessions },
                  { "sandboxes", overview->standalone }, { "session", overview->session },
                  { "queues", overview->queues },        { "questions", overview->questions },
                  { "events", overview->events } };
    BUFFER_AUTO struct buffer text = { 0 };
    emit_open(&text, NULL, '{');
    for (size_t index = 0; index < COUNT_OF(parts); index++)
        if (parts[index].value.kind)
            emit_raw(&text, parts[index].key, parts[index].value.text);
    emit_close(&text, '}');
    print_json((struct json){ buffer_slice(&text), KIND_OBJECT });
}

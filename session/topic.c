#include "session/topic.h"

#include "common/emit.h"
#include "session/internal.h"

static bool check_words(struct slice text, bool is_pattern, struct error *error)
{
    const char *what = is_pattern ? "pattern" : "topic";
    if (!name_check(text, what, error))
        return false;
    for (struct slice rest = text; rest.data;) {
        struct slice word = slice_split(&rest, '.');
        if (is_pattern && (slice_is(word, "*") || (slice_is(word, ">") && !rest.data)))
            continue;
        if (!word.size || memchr(word.data, '*', word.size) || memchr(word.data, '>', word.size) ||
            memchr(word.data, ' ', word.size))
            return fail(error, STATUS_INVALID_PARAMS, "%s '%.*s' must be words joined by dots, with no spaces; %s",
                        what, SLICE_ARGS(text),
                        is_pattern ? "'*' stands for a whole word, and '>' comes last"
                                   : "'*' and '>' are for patterns");
    }
    return true;
}

bool topic_check_pattern(struct slice pattern, struct error *error)
{
    return check_words(pattern, true, error);
}

bool topic_matches(struct slice pattern, struct slice topic)
{
    while (pattern.data && topic.data) {
        struct slice wanted = slice_split(&pattern, '.'), word = slice_split(&topic, '.');
        if (slice_is(wanted, ">"))
            return true;
        if (!slice_is(wanted, "*") && !slice_equals(wanted, word))
            return false;
    }
    return !pattern.data && !topic.data;
}

uint64_t topic_publish(struct session *session, const struct letter *letter, struct error *error)
{
    struct record record = { .type = RECORD_PUBLISHED,
                             .id = session->topics.last_seq + 1,
                             .name = letter->from,
                             .target = letter->to,
                             .value = letter->payload,
                             .key = letter->key };
    if (!check_words(letter->to, false, error) || (letter->key.size && !name_check(letter->key, "key", error)))
        return 0;
    uint64_t earlier = idempotency_find(session, &record);
    if (earlier)
        return earlier;
    session_commit(session, &record);
    return record.id;
}

void topic_apply(struct session *session, const struct record *record)
{
    struct record publication = { .type = RECORD_PUBLISHED,
                                  .seq = record->id,
                                  .time_ms = record->time_ms,
                                  .name = record->name,
                                  .target = record->target,
                                  .value = record->value };
    idempotency_remember(session, record);
    if (record->id > session->topics.last_seq)
        history_append(&session->topics, &publication, session->limits->history_items, session->limits->history_bytes);
}

void topic_emit(const struct record *publication, struct buffer *out)
{
    emit_number(out, "seq", publication->seq);
    emit_string(out, "topic", publication->target);
    emit_string(out, "from", publication->name);
    emit_raw(out, "payload", publication->value);
    emit_time(out, "timestamp", publication->time_ms);
}

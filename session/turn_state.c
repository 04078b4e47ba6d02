/* How a tally is stored and shown. */
#include <inttypes.h>

#include "common/emit.h"
#include "common/memory.h"
#include "session/internal.h"
#include "session/turn.h"

union numbers {
    struct tally tally;
    uint64_t each[sizeof(struct tally) / sizeof(uint64_t)];
};

static struct record record_of(const struct member *member, const struct turn_state *state, struct buffer *varints)
{
    union numbers numbers = { state->tally };
    for (size_t index = 0; index < COUNT_OF(numbers.each); index++)
        varint_append(varints, numbers.each[index]);
    return (struct record){ .type = RECORD_TURNS,
                            .name = member->name,
                            .value = buffer_slice(varints),
                            .detail = state->last_words,
                            .key = state->collected };
}

void turn_store(struct session *session, const struct member *member, struct turn_state state)
{
    BUFFER_AUTO struct buffer varints = { 0 };
    struct record record = record_of(member, &state, &varints);
    session_commit(session, &record);
}

void turns_apply(struct session *session, const struct record *record)
{
    struct member *member = member_find(session, record->name);
    union numbers numbers = { 0 };
    struct slice varints = record->value;
    if (!member)
        return;
    for (size_t index = 0; index < COUNT_OF(numbers.each) && varint_take(&varints, &numbers.each[index]); index++)
        continue;
    member->turns.tally = numbers.tally;
    if (record->detail.size)
        slice_replace(&member->turns.last_words, record->detail);
    if (record->key.size)
        slice_replace(&member->turns.collected, record->key);
}

void turns_save(const struct session *session, struct snapshot *snapshot)
{
    TABLE_EACH (struct member, member, &session->members) {
        BUFFER_AUTO struct buffer varints = { 0 };
        if (memcmp(&member->turns.tally, &(struct tally){ 0 }, sizeof(struct tally)) != 0)
            snapshot_add(snapshot, record_of(member, &member->turns, &varints));
    }
}

void emit_dollars(struct buffer *out, const char *key, uint64_t micros)
{
    emit_key(out, key);
    buffer_format(out, "%" PRIu64 ".%06" PRIu64, micros / MICROS, micros % MICROS);
    while (out->data[out->size - 1] == '0' && out->data[out->size - 3] != '.')
        out->size--;
}

void turns_emit(const struct tally *tally, struct buffer *out)
{
    emit_number(out, "turns", tally->turns);
    emit_number(out, "inputTokens", tally->input_tokens);
    emit_number(out, "cachedTokens", tally->cached_tokens);
    emit_number(out, "outputTokens", tally->output_tokens);
    if (tally->cost || tally->flags & TURN_KNOWS_COST)
        emit_dollars(out, "cost", tally->cost);
    emit_number_if(out, "maxTurns", tally->turns_max);
    emit_number_if(out, "maxReplies", tally->replies_max);
    if (tally->cost_max)
        emit_dollars(out, "maxCost", tally->cost_max);
}

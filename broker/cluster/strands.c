/* A parcel on a trunk is its kind, its strand and its size, as varints, and then its payload. */
#include "broker/cluster/cluster.h"
#include "broker/cluster/envoys.h"

enum {
    INPUT_KEPT = 1 << 20,
};

static void send_parcel(struct trunk *trunk, enum parcel kind, uint64_t id, struct slice payload)
{
    struct buffer *out = &trunk->channel.output;
    varint_append(out, kind);
    varint_append(out, id);
    varint_append(out, payload.size);
    buffer_append(out, payload);
}

void strand_attach(struct strand *strand, struct trunk *trunk, uint64_t id)
{
    strand->trunk = trunk;
    strand->id = id ?: ++trunk->last_id;
    table_insert(&trunk->strands, &strand->entry, table_number_key(&strand->id));
}

static void detach(struct strand *strand)
{
    table_remove(&strand->trunk->strands, &strand->entry);
    strand->trunk = NULL;
}

void strand_send(struct strand *strand, enum parcel kind, struct slice payload)
{
    if (strand->trunk)
        send_parcel(strand->trunk, kind, strand->id, payload);
}

void strand_send_taken(struct strand *strand, uint64_t size)
{
    struct buffer *number = strand->trunk && size ? &strand->trunk->cluster->broker->scratch : NULL;
    if (!number)
        return;
    number->size = 0;
    varint_append(number, size);
    strand_send(strand, PARCEL_TAKEN, buffer_slice(number));
}

uint64_t parcel_taken(struct slice payload)
{
    uint64_t size;
    return varint_take(&payload, &size) ? size : 0;
}

void strand_close(struct strand *strand)
{
    strand_send(strand, PARCEL_END, NO_SLICE);
    if (strand->trunk)
        detach(strand);
}

/* What comes for a strand that this end has closed was sent before the other end knew. */
static void take_parcel(struct trunk *trunk, uint64_t kind, uint64_t id, struct slice payload)
{
    struct strand *strand = table_find(&trunk->strands, table_number_key(&id));
    bool is_host = !trunk->tenure.term;
    if (strand && kind == PARCEL_END)
        detach(strand);
    if (strand && kind >= PARCEL_DATA && kind <= PARCEL_END)
        strand->receive(strand, (enum parcel)kind, payload);
    else if (is_host && kind == PARCEL_PING)
        strands_ping(trunk);
    else if (is_host && id && !strand && kind < PARCEL_DATA)
        envoy_admit(trunk, id, (enum parcel)kind, payload);
}

void strands_receive(struct channel *channel)
{
    struct trunk *trunk = CONTAINER_OF(channel, struct trunk, channel);
    struct slice rest = buffer_slice(&channel->input), next = rest;
    roster_check_lease(trunk->cluster);
    for (uint64_t kind, id, size;
         varint_take(&next, &kind) && varint_take(&next, &id) && varint_take(&next, &size) && size <= next.size;
         rest = next = slice_after(next, size))
        take_parcel(trunk, kind, id, slice_head(next, size));
    if (rest.size)
        buffer_drop_front(&channel->input, channel->input.size - rest.size);
    else
        buffer_reset(&channel->input, INPUT_KEPT);
}

void strands_ping(struct trunk *trunk)
{
    send_parcel(trunk, PARCEL_PING, 0, NO_SLICE);
}

void strands_break(struct trunk *trunk)
{
    for (struct strand *strand; (strand = TABLE_OLDEST(struct strand, &trunk->strands));) {
        detach(strand);
        strand->receive(strand, PARCEL_BROKEN, slice_of(trunk->channel.failure));
    }
}

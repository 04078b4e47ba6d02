#include "session/harness/planner/excerpt.h"

#include <inttypes.h>

static void keep(struct excerpt *excerpt, struct slice clean)
{
    struct slice first = slice_head(clean, excerpt->half - excerpt->head.size);
    buffer_append(&excerpt->head, first);
    buffer_append(&excerpt->tail, slice_after(clean, first.size));
    size_t excess = excerpt->tail.size > excerpt->half ? excerpt->tail.size - excerpt->half : 0;
    excerpt->omitted += excess;
    if (excess)
        buffer_drop_front(&excerpt->tail, excess);
}

/* Secrets go first, since a cut could leave half of one. */
void excerpt_add(struct excerpt *excerpt, struct slice bytes)
{
    BUFFER_AUTO struct buffer clean = { 0 };
    redactor_feed(&excerpt->redactor, bytes, &clean);
    keep(excerpt, buffer_slice(&clean));
}

void excerpt_finish(struct excerpt *excerpt, struct buffer *out)
{
    BUFFER_AUTO struct buffer clean = { 0 };
    redactor_finish(&excerpt->redactor, &clean);
    keep(excerpt, buffer_slice(&clean));
    buffer_append(out, buffer_slice(&excerpt->head));
    if (excerpt->omitted)
        buffer_format(out, "\n[%" PRIu64 " bytes left out]\n", excerpt->omitted);
    buffer_append(out, buffer_slice(&excerpt->tail));
    buffer_fini(&excerpt->head);
    buffer_fini(&excerpt->tail);
}

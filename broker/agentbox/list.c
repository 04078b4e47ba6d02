/* Listing and counting containers. */
#include "broker/agentbox/container.h"
#include "broker/agentbox/page.h"

struct listing {
    const char *status, *search, *sort_by, *sort_order;
    struct number page, per_page;
};

static const struct field listing_fields[] = {
    { FIELD("status", FIELD_TEXT, struct listing, status) },
    { FIELD("search", FIELD_TEXT, struct listing, search) },
    { FIELD("sort_by", FIELD_TEXT, struct listing, sort_by) },
    { FIELD("sort_order", FIELD_TEXT, struct listing, sort_order) },
    { FIELD("page", FIELD_NUMBER, struct listing, page) },
    { FIELD("per_page", FIELD_NUMBER, struct listing, per_page) },
    { 0 },
};

/* Rows sort by text, then by time, then by age. */
struct row {
    struct container container;
    const char *text;
    uint64_t time_ms;
};

static const char *task_of(const struct container *container, struct arena *arena)
{
    return scan_text(scan_get(container->made, "task"), arena);
}

static bool is_wanted(const struct listing *listing, const struct container *container)
{
    ARENA_AUTO struct arena arena = { 0 };
    if (slice_of(listing->status).size && strcmp(listing->status, container_status(container)) != 0)
        return false;
    return !listing->search || strcasestr(container_id(container).data, listing->search) ||
           strcasestr(task_of(container, &arena), listing->search);
}

static struct row row_of(struct slice order, const struct container *container, struct arena *arena)
{
    struct row row = { *container, "", slice_is(order, "last_activity") ? container_active_ms(container) : 0 };
    if (slice_is(order, "task") || slice_is(order, "description"))
        row.text = task_of(container, arena);
    else if (slice_is(order, "status"))
        row.text = container_status(container);
    return row;
}

static int compare_numbers(uint64_t left, uint64_t right)
{
    return (left > right) - (left < right);
}

static int compare_rows(const void *one, const void *other)
{
    const struct row *left = one, *right = other;
    return strcmp(left->text, right->text) ?: compare_numbers(left->time_ms, right->time_ms)
               ?: compare_numbers(left->container.member->serial, right->container.member->serial);
}

bool handle_container_list(struct call *call)
{
    struct listing listing = { 0 };
    struct container container;
    if (!containers_check_session(call) ||
        (call->envelope->params.kind == KIND_OBJECT &&
         !fields_read(listing_fields, call->envelope->params, &listing, &call->arena, call->error)))
        return false;
    struct row *rows = arena_zeroed(&call->arena, call->session->members.count * sizeof *rows);
    size_t count = 0;
    TABLE_EACH (struct member, member, &call->session->members)
        if (container_of(call->session, member, &container) && is_wanted(&listing, &container))
            rows[count++] = row_of(slice_of(listing.sort_by), &container, &call->arena);
    qsort(rows, count, sizeof *rows, compare_rows);
    struct page page = page_of(listing.page, listing.per_page);
    bool ascends = slice_is(slice_of(listing.sort_order), "asc");
    emit_open(call->result, "data", '[');
    for (size_t index = page.offset; index < lesser(count, page.offset + page.size); index++) {
        emit_open(call->result, NULL, '{');
        container_render(&rows[ascends ? index : count - 1 - index].container, call->result);
        emit_close(call->result, '}');
    }
    emit_close(call->result, ']');
    page_emit(page, count, call->result);
    return true;
}

bool handle_container_stats(struct call *call)
{
    static const char *const states[] = { "Creating", "Running", "Idle", "Stopping", "Stopped", "Failed" };
    uint64_t counts[COUNT_OF(states)] = { 0 }, total = 0;
    struct container container;
    if (!containers_check_session(call))
        return false;
    TABLE_EACH (struct member, member, &call->session->members) {
        const char *status = container_of(call->session, member, &container) ? container_status(&container) : "";
        for (size_t index = 0; index < COUNT_OF(states); index++)
            counts[index] += strcmp(status, states[index]) == 0;
        total += *status != '\0';
    }
    emit_number(call->result, "total", total);
    emit_open(call->result, "by_status", '{');
    for (size_t index = 0; index < COUNT_OF(states); index++)
        emit_number_if(call->result, states[index], counts[index]);
    emit_close(call->result, '}');
    return true;
}

/* AgentBox's form of a list. */
#pragma once

#include "common/clock.h"
#include "common/emit.h"
#include "common/fields.h"

enum {
    PAGE_SIZE_DEFAULT = 20,
    PAGE_SIZE_MAX = 100,
};

struct page {
    uint64_t number, size, offset;
};

static inline struct page page_of(struct number number, struct number size)
{
    struct page page = { greater(lesser(number.value, UINT32_MAX), 1),
                         greater(lesser(number_or(size, PAGE_SIZE_DEFAULT), PAGE_SIZE_MAX), 1) };
    page.offset = (page.number - 1) * page.size;
    return page;
}

/* The members that follow `data`. */
static inline void page_emit(struct page page, uint64_t total, struct buffer *out)
{
    emit_number(out, "total", total);
    emit_number(out, "page", page.number);
    emit_number(out, "per_page", page.size);
    emit_number(out, "total_pages", (total + page.size - 1) / page.size);
}

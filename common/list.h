/* An intrusive, circular, doubly linked list. A zeroed link is on no list; a head needs list_init. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct link {
    struct link *next, *previous;
};

#define CONTAINER_OF(pointer, type, field) ((type *)(void *)((char *)(pointer)-offsetof(type, field)))

static inline void *list_item(const struct link *head, struct link *link, size_t offset)
{
    return link == head ? NULL : (char *)link - offset;
}

/* The first item, or NULL. */
#define LIST_FIRST_OF(head, type, field) ((type *)list_item(head, (head)->next, offsetof(type, field)))

/* The body may remove the current item, and no other. */
#define LIST_EACH(type, item, head, field)                                                                             \
    for (type *item = LIST_FIRST_OF(head, type, field), *item##_next;                                                  \
         item && (item##_next = list_item(head, item->field.next, offsetof(type, field)), true); item = item##_next)

static inline void list_init(struct link *head)
{
    head->next = head->previous = head;
}

static inline bool list_is_empty(const struct link *head)
{
    return head->next == head;
}

static inline bool link_is_listed(const struct link *link)
{
    return link->next != NULL;
}

/* Does nothing if the link is already on a list. */
static inline void list_append(struct link *head, struct link *link)
{
    if (link_is_listed(link))
        return;
    *link = (struct link){ .next = head, .previous = head->previous };
    head->previous->next = link;
    head->previous = link;
}

/* Does nothing if the link is on no list. */
static inline void list_remove(struct link *link)
{
    if (!link_is_listed(link))
        return;
    link->previous->next = link->next;
    link->next->previous = link->previous;
    *link = (struct link){ 0 };
}

/* Makes `to` a list of everything in `from`, which is left empty. */
static inline void list_move(struct link *to, struct link *from)
{
    list_init(to);
    if (list_is_empty(from))
        return;
    *to = *from;
    to->next->previous = to->previous->next = to;
    list_init(from);
}

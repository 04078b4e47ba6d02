#include "providers/services/rows.h"

#include "common/emit.h"

void rows_fini(struct rows *rows)
{
    buffer_fini(&rows->columns);
    buffer_fini(&rows->list);
    buffer_fini(&rows->command);
    *rows = (struct rows){ rows->limit };
}

void rows_add(struct rows *rows, struct slice row)
{
    rows->is_cut |= rows->kept == rows->limit || rows->list.size + row.size > ROWS_SIZE_MAX;
    if (rows->is_cut)
        return;
    emit_raw(&rows->list, NULL, row);
    rows->kept++;
}

static void emit_list(struct buffer *out, const char *key, const struct buffer *elements)
{
    emit_open(out, key, '[');
    buffer_append(out, buffer_slice(elements));
    emit_close(out, ']');
}

void rows_emit(const struct rows *rows, struct buffer *out)
{
    emit_list(out, "columns", &rows->columns);
    emit_list(out, "rows", &rows->list);
    emit_number(out, "rowCount", rows->count);
    emit_string(out, "command", buffer_slice(&rows->command));
    emit_boolean(out, "truncated", rows->is_cut);
}

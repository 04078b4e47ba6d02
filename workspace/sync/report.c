#include "workspace/sync/report.h"

#include <fcntl.h>

#include "common/clock.h"
#include "common/emit.h"
#include "common/file.h"
#include "common/transfer.h"
#include "workspace/store/path.h"

enum {
    NOTICE_BYTES_MAX = 32 * 1024,
    PROGRESS_EVERY_MS = 250,
};

void report_fini(struct report *report)
{
    if (report->progress_id)
        transfer_remove(report->job, report->progress_id);
    buffer_fini(&report->notices);
}

bool report_notice(struct report *report, const char *path, const char *reason)
{
    report->notice_count++;
    if (report->notices.size > NOTICE_BYTES_MAX)
        return true;
    emit_open(&report->notices, NULL, '{');
    path_emit(&report->notices, "path", path);
    emit_text(&report->notices, "reason", reason);
    emit_close(&report->notices, '}');
    return true;
}

static void emit_amounts(const struct report *report, struct buffer *out)
{
    emit_number(out, "files", report->files);
    emit_number(out, "bytes", report->bytes);
}

/* Progress is a courtesy, so a failure is ignored. The text never gets shorter, so it can be written in place. */
static void write_progress(const struct report *report)
{
    struct error ignored;
    BUFFER_AUTO struct buffer text = { 0 };
    DESCRIPTOR_AUTO int file = transfer_open(report->job, report->progress_id, O_WRONLY | O_CREAT, &ignored);
    emit_open(&text, NULL, '{');
    emit_amounts(report, &text);
    emit_close(&text, '}');
    descriptor_write_all(file, buffer_slice(&text));
}

void report_file(struct report *report, uint64_t size)
{
    report->files++;
    report->bytes += size;
    if (!report->progress_id || clock_steady_ms() < report->progress_due_ms)
        return;
    report->progress_due_ms = clock_steady_ms() + PROGRESS_EVERY_MS;
    write_progress(report);
}

bool report_admit(struct report *report, uint64_t size, struct error *error)
{
    report->entries += !size;
    return (report->entries <= REPORT_ENTRIES_MAX && report->bytes + size <= REPORT_BYTES_MAX) ||
           fail(error, STATUS_LIMIT_REACHED, "at most %d entries and %llu GiB can be taken in at once",
                REPORT_ENTRIES_MAX, REPORT_BYTES_MAX >> 30);
}

void report_emit(const struct report *report, struct buffer *out)
{
    emit_amounts(report, out);
    emit_open(out, "notices", '[');
    buffer_append(out, buffer_slice(&report->notices));
    emit_close(out, ']');
    emit_number(out, "noticeCount", report->notice_count);
}

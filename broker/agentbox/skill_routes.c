/* AgentBox's routes for skills, onto the registry's methods. */
#include "broker/agentbox/door.h"
#include "broker/agentbox/page.h"
#include "broker/doors/multipart.h"
#include "common/transfer.h"

enum {
    UPLOAD_SIZE_MAX = 32 << 20,
    /* Small, because the loop encodes it while every other connection waits. */
    PIECE_SIZE = 128 * 1024,
};

struct upload {
    struct buffer form;
    struct slice file, name, description;
    const char *transfer_id;
    size_t offset;
};

/* As members of an open object. */
static void emit_skill(struct json skill, struct buffer *out)
{
    static const char *const names[][2] = { { "id", "id" },
                                            { "name", "name" },
                                            { "description", "description" },
                                            { "created_at", "createdAt" },
                                            { "updated_at", "updatedAt" } };
    for (size_t index = 0; index < COUNT_OF(names); index++)
        emit_raw(out, names[index][0], scan_get(skill, names[index][1]).text);
}

static void emit_skills(struct json skills, const char *key, struct buffer *out)
{
    emit_open(out, key, '[');
    SCAN_EACH (entry, skills) {
        emit_open(out, NULL, '{');
        emit_skill(entry.value, out);
        emit_close(out, '}');
    }
    emit_close(out, ']');
}

static void respond_with_object(struct connection *connection, unsigned status, struct buffer *open_object)
{
    emit_close(open_object, '}');
    exchange_respond(connection, status, JSON_TYPE, buffer_slice(open_object));
}

static void on_skill(struct connection *connection, const struct answer *answer)
{
    BUFFER_AUTO struct buffer body = { 0 };
    if (!api_check(connection, answer))
        return;
    emit_open(&body, NULL, '{');
    emit_skill(answer->result, &body);
    respond_with_object(connection, 200, &body);
}

static void on_listed(struct connection *connection, const struct answer *answer)
{
    const struct page *page = connection->exchange->state;
    BUFFER_AUTO struct buffer body = { 0 };
    if (!api_check(connection, answer))
        return;
    emit_open(&body, NULL, '{');
    emit_skills(scan_get(answer->result, "skills"), "data", &body);
    page_emit(*page, scan_number(scan_get(answer->result, "total")), &body);
    respond_with_object(connection, 200, &body);
}

static void run_list(struct connection *connection)
{
    struct page *page = connection->exchange->state = arena_zeroed(&connection->exchange->arena, sizeof *page);
    BUFFER_AUTO struct buffer params = { 0 };
    struct number number, size;
    if (!api_read_number(connection, "page", &number) || !api_read_number(connection, "per_page", &size))
        return;
    *page = page_of(number, size);
    api_open_params(connection, NULL, &params);
    emit_string_if(&params, "search", exchange_query(connection, "search="));
    emit_number(&params, "offset", page->offset);
    emit_number(&params, "limit", page->size);
    exchange_call(connection, "skill.list", &params, on_listed);
}

static void run_get(struct connection *connection)
{
    BUFFER_AUTO struct buffer params = { 0 };
    api_open_params(connection, "skill", &params);
    exchange_call(connection, "skill.get", &params, on_skill);
}

static void run_update(struct connection *connection)
{
    BUFFER_AUTO struct buffer params = { 0 };
    api_open_params(connection, "skill", &params);
    if (api_copy_body(connection, "name description", &params))
        exchange_call(connection, "skill.update", &params, on_skill);
}

static void run_delete(struct connection *connection)
{
    BUFFER_AUTO struct buffer params = { 0 };
    api_open_params(connection, "skill", &params);
    exchange_call(connection, "skill.remove", &params, api_respond_deleted);
}

/* An archive may hold several skills, where AgentBox's clients expect one. */
static void on_added(struct connection *connection, const struct answer *answer)
{
    struct json skills = scan_get(answer->result, "skills");
    struct entries first = scan_entries(skills);
    BUFFER_AUTO struct buffer body = { 0 };
    if (!api_check(connection, answer))
        return;
    scan_next_entry(&first);
    emit_open(&body, NULL, '{');
    emit_skill(first.value, &body);
    emit_skills(skills, "skills", &body);
    respond_with_object(connection, 201, &body);
}

static void send_piece(struct connection *connection, const struct answer *answer)
{
    struct upload *upload = connection->exchange->state;
    struct slice piece = slice_head(slice_after(upload->file, upload->offset), PIECE_SIZE);
    BUFFER_AUTO struct buffer params = { 0 };
    if (answer && !api_check(connection, answer))
        return;
    api_open_params(connection, NULL, &params);
    emit_text(&params, "transferId", upload->transfer_id);
    if (piece.size) {
        emit_number(&params, "offset", upload->offset);
        emit_base64(&params, "data", piece);
        upload->offset += piece.size;
        exchange_call(connection, "transfer.write", &params, send_piece);
        return;
    }
    emit_string_if(&params, "name", slice_trimmed(upload->name));
    emit_string_if(&params, "description", upload->description);
    exchange_call(connection, "skill.add", &params, on_added);
}

/* The registry goes by content, and would take a page of text that was saved as a ZIP file for Markdown. */
static bool is_false_zip(const struct form_field *field)
{
    struct slice name = field->file_name;
    return name.size > strlen(".zip") && slice_is(slice_after(name, name.size - strlen(".zip")), ".zip") &&
           !slice_starts_with(field->content, SLICE("PK"));
}

static bool read_form(struct upload *upload, struct slice content_type, struct error *error)
{
    struct multipart form;
    if (!multipart_open(&form, content_type, buffer_slice(&upload->form), error))
        return false;
    for (struct form_field field; multipart_next(&form, &field);)
        if (is_false_zip(&field))
            return fail(error, STATUS_INVALID_REQUEST, "the file is not a ZIP archive");
        else if (slice_is(field.name, "file"))
            upload->file = field.content;
        else if (slice_is(field.name, "name"))
            upload->name = field.content;
        else if (slice_is(field.name, "description"))
            upload->description = field.content;
    if (!form.is_whole)
        return fail(error, STATUS_INVALID_REQUEST, "the form is malformed or cut short");
    return upload->file.size || fail(error, STATUS_INVALID_REQUEST, "the form has no file, or an empty one");
}

static void forget_upload(void *state)
{
    struct upload *upload = state;
    buffer_fini(&upload->form);
}

static void run_upload(struct connection *connection)
{
    struct exchange *exchange = connection->exchange;
    struct upload *upload = exchange->state = arena_zeroed(&exchange->arena, sizeof *upload);
    struct error error;
    *upload = (struct upload){ connection->input, .transfer_id = transfer_new_id(&exchange->arena) };
    connection->input = (struct buffer){ 0 };
    exchange->forget = forget_upload;
    if (read_form(upload, exchange_known_header(connection, WSI_TOKEN_HTTP_CONTENT_TYPE), &error))
        send_piece(connection, NULL);
    else
        api_refuse(connection, 400, error.text);
}

const struct route skill_routes[] = {
    { WSI_TOKEN_POST_URI, "/api/skills", run_upload, api_guard, UPLOAD_SIZE_MAX },
    { WSI_TOKEN_GET_URI, "/api/skills", run_list, api_guard },
    { WSI_TOKEN_GET_URI, "/api/skills/{id}", run_get, api_guard },
    { WSI_TOKEN_PUT_URI, "/api/skills/{id}", run_update, api_guard },
    { WSI_TOKEN_DELETE_URI, "/api/skills/{id}", run_delete, api_guard },
    { 0 },
};

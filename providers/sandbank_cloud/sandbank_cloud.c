#include "providers/sandbank_cloud/sandbank_cloud.h"

#include <unistd.h>

#include "common/archive.h"
#include "common/file.h"
#include "providers/hosted/hosted.h"
#include "providers/payment/wallet.h"

#define URL_VARIABLE "SANDBANK_API_URL"
#define DEFAULT_URL "https://cloud.sandbank.dev"
/* Its boxes are BoxLite's, where the route for files does not reach /tmp. */
#define UPLOAD_DIRECTORY "/var/tmp"

enum {
    /* What the price of a box includes. */
    FIRST_MINUTES = 10,
};

static bool is_set_up(const struct remote *remote)
{
    struct wallet wallet;
    if (*remote_key(remote))
        return true;
    if (!variable(WALLET_KEY_VARIABLE))
        return fail(remote->error, STATUS_INVALID_PARAMS,
                    "Sandbank Cloud needs SANDBANK_API_KEY or " WALLET_KEY_VARIABLE
                    " in the environment of the broker");
    bool can_pay = wallet_open(&wallet, remote->data_dir, remote->error);
    explicit_bzero(&wallet, sizeof wallet);
    return can_pay;
}

static const char *box_path(const struct remote *remote, const char *rest)
{
    return arena_format(remote->arena, "/v1/boxes/%s%s", remote_escape(remote, remote->id), rest);
}

/* A box takes no name or label, so one whose answer was lost cannot be told from the account's others. */
static bool create(struct remote *remote, const struct creation *creation)
{
    BUFFER_AUTO struct buffer body = { 0 };
    if (creation->resources.millicores % 1000)
        return fail(remote->error, STATUS_UNSUPPORTED, "a box has whole CPUs");
    emit_open(&body, NULL, '{');
    emit_text(&body, "image", creation->image);
    emit_number_if(&body, "cpu", creation->resources.millicores / 1000);
    emit_number_if(&body, "memory_mb", creation->resources.memory_mb);
    emit_number(&body, "timeout_minutes", FIRST_MINUTES);
    emit_close(&body, '}');
    if (remote_call_once(remote, "POST", buffer_slice(&body), "/v1/boxes"))
        return (remote->id = remote_answer(remote, "id"));
    return remote->reply.may_have_acted &&
           fail_within(remote->error, "a box may have been made, and then ends within %d minutes", FIRST_MINUTES);
}

/* Nothing starts a box that has stopped. */
static bool await_running(struct remote *remote)
{
    const char *status = remote_settle(remote, box_path(remote, ""), "status", "creating");
    return status && (strcmp(status, "running") == 0 ||
                      fail(remote->error, strcmp(status, "terminated") == 0 ? STATUS_NOT_FOUND : STATUS_FAILED,
                           "the status of the box is '%.40s'", status));
}

static bool destroy(struct remote *remote)
{
    return remote_call(remote, "DELETE", NO_SLICE, "%s", box_path(remote, ""));
}

static bool exec(struct remote *remote, struct remote_exec *exec)
{
    BUFFER_AUTO struct buffer body = { 0 };
    struct words command = { 0 };
    WORDS_ADD(&command, remote->arena, "/bin/sh", "-c", exec_as_line(exec, true, remote->arena));
    emit_open(&body, NULL, '{');
    words_emit(command, "cmd", &body);
    emit_number(&body, "timeout_seconds", exec->timeout_seconds);
    emit_close(&body, '}');
    return remote_call(remote, "POST", buffer_slice(&body), "%s", box_path(remote, "/exec")) &&
           remote_take_outcome(remote, exec, "stdout stderr", "exit_code");
}

static bool pack(const char *name, struct slice content, struct buffer *archive, struct error *error)
{
    DESCRIPTOR_AUTO int file = descriptor_holding(NO_SLICE);
    struct file_tally tally = { 0 };
    struct file_sink *sink = sink_to_archive(file, true, UINT32_MAX, &tally);
    struct file_entry entry = { name, "", .mode = S_IFREG | 0644, .size = content.size };
    return sink->finish(sink, sink->begin(sink, &entry, error) && sink->write(sink, content, error), error) &&
           (lseek(file, 0, SEEK_SET) == 0 || fail_errno(error, "cannot read an archive")) &&
           descriptor_read_all(file, SIZE_MAX, archive, error);
}

static bool upload(struct remote *remote, const char *path, struct slice content)
{
    BUFFER_AUTO struct buffer archive = { 0 };
    const char *const headers[] = { "Content-Type: application/x-tar", NULL };
    return pack(strrchr(path, '/') + 1, content, &archive, remote->error) &&
           remote_send(remote, (struct http_request){ "PUT", box_path(remote, "/files?path=" UPLOAD_DIRECTORY), headers,
                                                      buffer_slice(&archive), .is_repeatable = true });
}

static bool keep_alive(struct remote *remote)
{
    const char *body = arena_format(remote->arena, "{\"timeout_minutes\":%d}", LEASE_SECONDS / 60);
    return remote_call(remote, "POST", slice_of(body), "%s", box_path(remote, "/keep"));
}

static const char *publish_port(struct remote *remote, unsigned port)
{
    const char *base = remote_setting(remote, URL_VARIABLE) ?: DEFAULT_URL;
    return arena_format(remote->arena, "%s%s/proxy/%u/", base, box_path(remote, "") + (base[strlen(base) - 1] == '/'),
                        port);
}

static const struct vendor sandbank_cloud = {
    .title = "Sandbank Cloud",
    .key_variables = "SANDBANK_API_KEY SANDBANK_AGENT_TOKEN",
    .is_key_optional = true,
    .takes_x402 = true,
    .key_header = "Authorization: Bearer ",
    .url_variable = URL_VARIABLE,
    .default_url = DEFAULT_URL,
    .default_image = "codebox",
    .is_set_up = is_set_up,
    .deletes_when_left = true,
    .create = create,
    .await_ready = await_running,
    .destroy = destroy,
    .exec = exec,
    .input_max = INLINE_INPUT_MAX,
    .output_max = 512 * 1024,
    .upload = upload,
    .upload_directory = UPLOAD_DIRECTORY,
    .keep_alive = keep_alive,
    .resume = await_running,
    .publish_port = publish_port,
};

const struct provider sandbank_cloud_provider =
    HOSTED_PROVIDER("sandbank-cloud", &sandbank_cloud, CAN_LIMIT | CAN_PUBLISH_PORTS);

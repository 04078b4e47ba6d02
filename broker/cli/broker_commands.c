/* serve, up, down and status. */
#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "broker/broker.h"
#include "broker/cli/cli.h"
#include "broker/data_directory.h"
#include "common/file.h"
#include "common/log.h"
#include "common/units.h"

enum {
    STOP_PATIENCE_MS = 30000,
};

/* As sd_notify(3) would. */
static void tell_systemd(const char *path, const char *news)
{
    struct sockaddr_un address = { AF_UNIX };
    if (!path || strlen(path) >= sizeof address.sun_path)
        return;
    memcpy(address.sun_path, path, strlen(path));
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    DESCRIPTOR_AUTO int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (sender < 0 || sendto(sender, news, strlen(news), MSG_DONTWAIT, (struct sockaddr *)&address,
                             (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path))) < 0)
        log_warning("cannot tell systemd %s: %s", news, strerror(errno));
}

static void announce(const struct broker *broker)
{
    log_info("serving %s with durability %s; data in %s", broker->url, broker->settings.durability_name,
             broker->settings.data_dir);
    /* Most collectors take both streams for one log. */
    if (!log_is_json())
        printf("shoal is listening on %s\n", broker->url);
    fflush(stdout);
    tell_systemd(variable("NOTIFY_SOCKET"), "READY=1");
}

static bool run_serve(struct invocation *invocation)
{
    struct settings *settings = invocation->own_flags;
    struct error *error = error_of(invocation);
    if (settings_resolve(settings, invocation->arguments, &invocation->arena, error) &&
        log_choose_format(settings->log_format, error) && broker_run(settings, announce, error))
        return true;
    if (!log_is_json())
        return false;
    log_error("%s", error->text);
    invocation->exit_code = error->status == STATUS_INVALID_PARAMS ? EXIT_MISUSE : EXIT_FAILED;
    return true;
}

static void print_warnings(struct invocation *invocation)
{
    SCAN_EACH (entry, scan_get(invocation->result, "warnings"))
        fprintf(stderr, "warning: %s\n", scan_text(entry.value, &invocation->arena));
}

static bool run_up(struct invocation *invocation)
{
    struct settings *settings = invocation->own_flags;
    if (!settings_resolve(settings, invocation->arguments, &invocation->arena, error_of(invocation)))
        return false;
    const char *directory = invocation->flags.data_dir = data_directory_locate(settings->data_dir, &invocation->arena);
    bool was_up = data_directory_owner(directory);
    pid_t process;
    if (!(was_up ? cli_open(invocation, NULL) : cli_start_broker(invocation, invocation->arguments, &process)) ||
        !invoke(invocation, "broker.status"))
        return false;
    if (was_up && scan_is_true(scan_get(invocation->result, "untilIdle")))
        return fail(error_of(invocation), STATUS_FAILED,
                    "a broker that `shoal run` started is using %s, and will stop by itself. To replace it now, run "
                    "`shoal down` first: its agents keep running",
                    directory);
    print_warnings(invocation);
    const char *url = member_text(invocation->result, "url", &invocation->arena),
               *public_url = member_text(invocation->result, "publicUrl", &invocation->arena);
    printf("shoal is %s on %s\n", was_up ? "already up, with the options it was started with," : "up", url);
    printf("the console is at %s/, and its key is in %s\n", *public_url ? public_url : url,
           variable("SHOAL_API_KEY") ? "SHOAL_API_KEY" : arena_format(&invocation->arena, "%s/api-key", directory));
    return true;
}

static bool run_down(struct invocation *invocation)
{
    const char *directory = invocation->flags.data_dir = cli_data_directory(invocation);
    pid_t process = data_directory_owner(directory);
    uint64_t sandboxes = 0;
    if (process < 0)
        return fail(error_of(invocation), STATUS_FAILED, "the broker for %s runs in another container; stop it there",
                    directory);
    if (process && cli_open(invocation, NULL) && invoke(invocation, "broker.status"))
        sandboxes = scan_number(scan_get(invocation->result, "sandboxes"));
    if (process && kill(process, SIGTERM) < 0)
        return fail_errno(error_of(invocation), "cannot stop the broker (pid %d)", (int)process);
    for (uint64_t until_ms = clock_steady_ms() + STOP_PATIENCE_MS;
         process && data_directory_owner(directory) == process; clock_sleep_ms(5))
        if (!clock_left_ms(until_ms))
            return fail(error_of(invocation), STATUS_TIMED_OUT, "the broker (pid %d) has not stopped yet",
                        (int)process);
    puts(process ? "shoal is down" : "shoal was not running");
    if (sandboxes)
        printf("%zu sandboxes keep running, and reconnect at the next `shoal up`\n", (size_t)sandboxes);
    return true;
}

static bool run_status(struct invocation *invocation)
{
    static const char *const keys[] = { "tenant", "url",      "version",   "pid",         "dataDir", "durability",
                                        "redis",  "sessions", "sandboxes", "connections", "actors" };
    if (!invoke(invocation, "broker.status"))
        return false;
    struct json status = invocation->result;
    const char *trouble = member_text(status, "storeError", &invocation->arena);
    invocation->exit_code = *trouble ? EXIT_FAILED : 0;
    if (invocation->flags.json) {
        print_json(status);
        return true;
    }
    struct sheet sheet = { 0 };
    SHEET_ROW(&sheet, "status", *trouble ? arena_format(&sheet.arena, "store unavailable: %s", trouble) : "up");
    SHEET_ROW(&sheet, "uptime", units_describe_duration(scan_number(scan_get(status, "uptimeMs")), &sheet.arena));
    for (size_t index = 0; index < COUNT_OF(keys); index++)
        if (scan_get(status, keys[index]).kind)
            SHEET_ROW(&sheet, keys[index], member_text(status, keys[index], &sheet.arena));
    sheet_print(&sheet);
    print_warnings(invocation);
    return true;
}

/* clang-format off */
const struct command broker_commands[] = {
    { "serve", "", "Run the broker in the foreground", run_serve, .options = settings_rows,
      .own_flags_size = sizeof(struct settings) },
    { "up", "", "Start the broker in the background", run_up, .options = settings_rows,
      .own_flags_size = sizeof(struct settings) },
    { "down", "", "Stop the broker; sandboxes keep running", run_down },
    { "status", "", "Show the broker's state; 1 if it or its store is down", run_status, NEEDS_BROKER },
    { "doctor", "", "Check this machine, and say how to mend what is wrong", run_doctor },
    { 0 },
};
/* clang-format on */

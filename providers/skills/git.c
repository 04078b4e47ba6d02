#include "providers/skills/git.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <signal.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/process.h"
#include "common/redact.h"
#include "common/tree.h"
#include "common/units.h"
#include "providers/skills/limits.h"

enum {
    LOOK_MS = 5,
    COMPLAINT_SIZE_MAX = 64 * 1024,
    URL_SIZE_MAX = 1024,
    BRANCH_SIZE_MAX = 255,
};

#define CREDENTIAL_HELPER                                                                                              \
    "!f() { printf 'username=%s\\npassword=%s\\n' \"$SHOAL_GIT_USER\" \"$SHOAL_GIT_PASSWORD\"; }; f"

struct fetch {
    const struct git_source *source;
    struct actor_job *job;
    const char *repository;
    struct words environment;
    uint64_t timeout_ms, deadline_ms;
    int complaints; /* The standard error of git. */
};

static bool holds_control(struct slice text)
{
    for (size_t index = 0; index < text.size; index++)
        if ((unsigned char)text.data[index] < ' ')
            return true;
    return false;
}

/* NULL if it holds an escaped control character. */
static const char *unescape(struct slice text, struct arena *arena)
{
    int size = 0;
    char *decoded = curl_easy_unescape(NULL, arena_text(arena, text), 0, &size);
    struct slice plain = { decoded, (size_t)size };
    const char *copy = decoded && !holds_control(plain) ? arena_text(arena, plain) : NULL;
    curl_free(decoded);
    return copy;
}

/* Where the host's name, or what precedes it, starts. */
static const char *authority_of(const char *url)
{
    const char *mark = strstr(url, "://");
    return mark ? mark + 3 : url;
}

/* Over HTTP even a user's name may be a token. Over ssh it is needed, and a password is of no use. */
static bool take_credentials(struct git_source *source, struct actor_job *job)
{
    const char *url = source->url, *authority = authority_of(url), *path = strchrnul(authority, '/');
    const char *at = memrchr(authority, '@', (size_t)(path - authority));
    bool is_http = strncasecmp(url, "http://", 7) == 0 || strncasecmp(url, "https://", 8) == 0;
    if (is_http && (strchr(path, '@') || strpbrk(url, "?#")))
        return fail(&job->error, STATUS_INVALID_PARAMS,
                    "in a git URL, write '?', '#', a path's '@' and a password's '/' as %%3F, %%23, %%40 and %%2F");
    if (!at || !is_http)
        return !at || !memchr(authority, ':', (size_t)(at - authority)) ||
               fail(&job->error, STATUS_INVALID_PARAMS, "only an http or https URL may hold a password");
    struct slice rest = { authority, (size_t)(at - authority) };
    source->user = unescape(slice_split(&rest, ':'), &job->arena);
    source->password = unescape(rest, &job->arena);
    source->url = arena_format(&job->arena, "%.*s%s", (int)(authority - url), url, at + 1);
    return (source->user && source->password) ||
           fail(&job->error, STATUS_INVALID_PARAMS, "the URL's credentials hold a control character");
}

bool git_source_init(struct git_source *source, const char *url, const char *branch, struct actor_job *job)
{
    branch = branch && *branch ? branch : NULL;
    *source = (struct git_source){ url, branch };
    if (url[0] == '-' || !strchr(url, ':') || holds_control(slice_of(url)) || strlen(url) > URL_SIZE_MAX)
        return fail(&job->error, STATUS_INVALID_PARAMS, "url must be a git URL of up to %d bytes", URL_SIZE_MAX);
    /* These would make a refspec of it. Git checks the rest. */
    if (branch && (strchr("-+^", branch[0]) || strpbrk(branch, ":*") || strlen(branch) > BRANCH_SIZE_MAX))
        return fail(&job->error, STATUS_INVALID_PARAMS, "'%.100s' is not the name of a branch", branch);
    return take_credentials(source, job);
}

/* Git gets no configuration from the host, so no hook or filter runs, and the credentials are in no argument. */
static struct words environment_for(const struct git_source *source, const char *repository, struct arena *arena)
{
    static const char *const inherited[] = { "PATH",     "http_proxy", "https_proxy",    "HTTPS_PROXY",
                                             "no_proxy", "NO_PROXY",   "GIT_SSL_CAINFO", "SSH_AUTH_SOCK" };
    struct words environment = { 0 };
    WORDS_ADD(&environment, arena, arena_format(arena, "GIT_DIR=%s", repository),
              arena_format(arena, "HOME=%s", repository), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null",
              "GIT_ATTR_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0", "GIT_ALLOW_PROTOCOL=https:http:ssh:git:file");
    for (size_t index = 0; index < COUNT_OF(inherited); index++)
        if (variable(inherited[index]))
            words_add(&environment, arena_format(arena, "%s=%s", inherited[index], variable(inherited[index])), arena);
    if (!source->user)
        return environment;
    /* For this host alone, whatever it redirects to. */
    int origin_size = (int)(strchrnul(authority_of(source->url), '/') - source->url);
    WORDS_ADD(&environment, arena, "GIT_CONFIG_COUNT=1",
              arena_format(arena, "GIT_CONFIG_KEY_0=credential.%.*s.helper", origin_size, source->url),
              arena_format(arena, "GIT_CONFIG_VALUE_0=%s", CREDENTIAL_HELPER),
              arena_format(arena, "SHOAL_GIT_USER=%s", source->user),
              arena_format(arena, "SHOAL_GIT_PASSWORD=%s", source->password));
    return environment;
}

static pid_t start_git(struct fetch *fetch, const char *const *arguments, int output)
{
    struct process_plan plan = { .arguments = arguments,
                                 .environment = fetch->environment.items,
                                 .descriptors = { -1, output, fetch->complaints },
                                 .descriptor_count = 3,
                                 .new_session = true,
                                 .signal_when_orphaned = SIGKILL };
    pid_t git = process_start(&plan, &fetch->job->error);
    if (git < 0 && fetch->job->error.status == STATUS_NOT_FOUND)
        error_set(&fetch->job->error, STATUS_UNSUPPORTED, "git is not installed on the broker's machine");
    return git;
}

static uint64_t size_of_tree(int parent, const char *name)
{
    struct stat status;
    uint64_t size = fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0 ? (uint64_t)status.st_size : 0;
    LISTING_AUTO DIR *listing = listing_open(parent, name);
    for (const char *entry; (entry = listing_next(listing));)
        size += size_of_tree(dirfd(listing), entry);
    return size;
}

static bool check_limits(struct fetch *fetch)
{
    struct actor_job *job = fetch->job;
    uint64_t size = size_of_tree(AT_FDCWD, fetch->repository) + (uint64_t)lseek(fetch->complaints, 0, SEEK_CUR);
    return bundle_charge(&(struct bundle_usage){ 0 }, size, 0, &job->error) &&
           (clock_left_ms(fetch->deadline_ms) || fail(&job->error, STATUS_TIMED_OUT, "not fetched within %s",
                                                      units_describe_duration(fetch->timeout_ms, &job->arena)));
}

/* In git's own words, on one line. A server may have put the credentials in them. */
static bool fail_as_git_did(struct fetch *fetch, int wait_status)
{
    struct arena *arena = &fetch->job->arena;
    struct words secrets = { 0 };
    if (slice_of(fetch->source->user).size)
        words_add(&secrets, fetch->source->user, arena);
    if (slice_of(fetch->source->password).size)
        words_add(&secrets, fetch->source->password, arena);
    char *said = arena_zeroed(arena, COMPLAINT_SIZE_MAX + 1);
    if (pread(fetch->complaints, said, COMPLAINT_SIZE_MAX, 0) <= 0)
        return fail(&fetch->job->error, STATUS_FAILED, "git %s", process_describe_end(wait_status, arena));
    said = arena_text(arena, redact_text(secrets, slice_of(said), arena));
    for (char *at = said; (at = strchr(at, '\n'));)
        *at = at[1] ? ' ' : '\0';
    return fail(&fetch->job->error, STATUS_FAILED, "%s", said);
}

/* Its helpers share its process group, and end with it. */
static int end_git(pid_t git)
{
    kill(-git, SIGKILL);
    return process_wait(git);
}

static bool await_git(struct fetch *fetch, pid_t git)
{
    siginfo_t end = { 0 };
    bool may_go_on = true;
    while (may_go_on && !end.si_pid && waitid(P_PID, (id_t)git, &end, WEXITED | WNOHANG | WNOWAIT) == 0)
        may_go_on = check_limits(fetch) && (end.si_pid || actor_sleep(fetch->job, LOOK_MS));
    int status = end_git(git);
    return may_go_on && (status == 0 || fail_as_git_did(fetch, status));
}

static bool run_git(struct fetch *fetch, const char *const *arguments)
{
    pid_t git = start_git(fetch, arguments, -1);
    return git >= 0 && await_git(fetch, git);
}

/* There is no work tree, so --worktree-attributes means none: the files come as they were committed. */
static bool unpack_commit(struct fetch *fetch, struct bundle *bundle)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(&fetch->job->error, "cannot make a pipe");
    DESCRIPTOR_AUTO int archive = ends[0];
    pid_t git =
        start_git(fetch, (const char *[]){ "git", "archive", "--worktree-attributes", "FETCH_HEAD", NULL }, ends[1]);
    close(ends[1]);
    if (git < 0)
        return false;
    if (bundle_unpack(bundle, archive))
        return await_git(fetch, git);
    int status = end_git(git);
    return WIFEXITED(status) && WEXITSTATUS(status) && fail_as_git_did(fetch, status);
}

bool git_source_fetch(const struct git_source *source, struct bundle *bundle, uint64_t timeout_ms)
{
    struct actor_job *job = bundle->job;
    DESCRIPTOR_AUTO int complaints = descriptor_holding(NO_SLICE);
    if (complaints < 0)
        return fail_errno(&job->error, "cannot make a file in memory");
    const char *repository = arena_format(&job->arena, "%s/git", bundle->draft->path);
    struct fetch fetch = { .source = source,
                           .job = job,
                           .repository = repository,
                           .environment = environment_for(source, repository, &job->arena),
                           .timeout_ms = timeout_ms,
                           .deadline_ms = clock_steady_ms() + timeout_ms,
                           .complaints = complaints };
    /* Kept as one pack, so that its size can be watched. */
    return run_git(&fetch, (const char *[]){ "git", "init", "--quiet", "--bare", "--template=", NULL }) &&
           run_git(&fetch, (const char *[]){ "git", "-c", "fetch.unpackLimit=1", "fetch", "--quiet", "--depth=1",
                                             "--no-tags", "--no-recurse-submodules", "--no-auto-gc", "--", source->url,
                                             source->branch ?: "HEAD", NULL }) &&
           unpack_commit(&fetch, bundle);
}

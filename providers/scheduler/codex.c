#include "providers/scheduler/codex.h"

/*
 * Both scripts start with the arguments FILE TEXT CODEX..., of which one of the first two is empty. Codex does not read
 * the variable in which the gateway says where a secret's service is, so it is told. It also makes no apply_patch
 * command while its home is within TMPDIR, as a sandbox's is.
 */
#define PROLOGUE                                                                                                       \
    TAKE_FILE                                                                                                          \
    "text=$1; shift\n"                                                                                                 \
    "TMPDIR=$(mktemp -d) && export TMPDIR\n"                                                                           \
    "[ -z \"$file\" ] || text=$(cat \"$file\") || exit\n"                                                              \
    "[ -z \"$OPENAI_BASE_URL\" ] || set -- \"$@\" -c model_provider=shoal -c model_providers.shoal.name=Shoal "        \
    "-c model_providers.shoal.env_key=OPENAI_API_KEY -c \"model_providers.shoal.base_url=$OPENAI_BASE_URL\"\n"

/* On standard input, a prompt can be of any size and is never taken for an option or a subcommand. */
static const char exec_script[] = PROLOGUE "printf %s \"$text\" | \"$@\" -";

/*
 * $0 is the session's name. An argument that ends with a semicolon would end tmux's command, so each travels with a dot
 * after it. The pane outlives Codex for a moment, as tmux drops what has not reached it when a pane's process ends.
 *
 * Codex tells how a goal stands only at the right end of its status line. A look can catch the screen half drawn, with
 * the conversation in its last lines or a word cut short, so a verdict must stand to the right and be seen twice.
 * resize-window fixes the size, which a watcher's narrow terminal would otherwise set.
 */
static const char goal_script[] = PROLOGUE
    "term() { tmux -u -L \"$0\" \"$@\"; }\n"
    "look() { latest=$(term capture-pane -p -J -S - 2>/dev/null) && screen=$latest; }\n"
    "shown() { printf '%s\\n' \"$screen\" | grep '[^ ]' | tail -n \"$1\" | grep -Eo \"$2\"; }\n"
    "stop() { echo \"codex.goal: $1\" >&2; exit 1; }\n"
    "await() {\n"
    "  ticks=0\n"
    "  until look; found=$(shown \"$1\" \"$2\"); do\n"
    "    [ \"$(term display -p '#{pane_dead}')\" = 0 ] || stop 'Codex ended before the goal was achieved'\n"
    "    [ $((ticks += 1)) != \"$3\" ] || stop \"$4\"\n"
    "    sleep 0.2\n"
    "  done\n"
    "}\n"
    "set -- \"$@\" -c \"projects={'$PWD'={trust_level='trusted'}}\"\n"
    "for word; do shift; set -- \"$@\" \"$word.\"; done\n"
    "term -f /dev/null set -g remain-on-exit on \\; new -d -s \"$0\" -x 200 -y 50 "
    "sh -c 'for word; do shift; set -- \"$@\" \"${word%.}\"; done; "
    "\"$@\"; code=$?; sleep 1; exit $code' sh \"$@\" || exit\n"
    "term resize-window -x 200 -y 50\n"
    "trap 'look; printf \"%s\\n\" \"$screen\"; term kill-server 2>/dev/null; rm -f \"$goal\"' EXIT\n"
    "trap 'exit 143' TERM INT HUP\n"
    "goal=$(mktemp /tmp/goal.XXXXXX) && printf '%s\\n' \"$text\" >\"$goal\" || exit\n"
    "await 2 'for shortcuts' 300 'Codex did not get to its prompt; it may want a login'\n"
    "term send-keys -l \"/goal Achieve the goal that the file $goal describes.\"\n"
    "await 6 \"$goal\" 150 'Codex did not take the typed goal'\n"
    "sleep 0.3; term send-keys Enter\n"
    "verdict=' {40}Goal [a-z]+'\n"
    "await 2 \"Pursuing goal|$verdict\" 150 'Codex did not accept the goal'\n"
    "until await 2 \"$verdict\" never; sleep 0.2; look; [ \"$(shown 2 \"$verdict\")\" = \"$found\" ]; do :; done\n"
    "[ \"${found##* }\" = achieved ] || stop 'Codex stopped before the goal was achieved'\n";

static void begin(const struct task *task, const char *script, const char *name, struct words *out, struct arena *arena)
{
    WORDS_ADD(out, arena, "sh", "-c", script, name, task_file(task, arena) ?: "", task->prompt ?: task->goal ?: "",
              task->codex ?: "codex");
}

/* The sandbox is Shoal's, in which Codex cannot make its own, and nobody is there to approve a command. */
static void add_options(const struct task *task, struct words *out, struct arena *arena)
{
    if (number_or(task->bypasses_approvals, true))
        words_add(out, "--dangerously-bypass-approvals-and-sandbox", arena);
    words_add_all(out, task->arguments.items, arena);
}

void codex_exec(const struct task *task, const char *run_id, struct words *out, struct arena *arena)
{
    begin(task, exec_script, "codex.exec", out, arena);
    WORDS_ADD(out, arena, "exec", "--json", "--skip-git-repo-check");
    add_options(task, out, arena);
}

void codex_goal(const struct task *task, const char *run_id, struct words *out, struct arena *arena)
{
    begin(task, goal_script, task_session_name(task, run_id, arena), out, arena);
    words_add(out, "--no-alt-screen", arena);
    add_options(task, out, arena);
}

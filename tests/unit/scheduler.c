#include "providers/scheduler/selection.h"
#include "tests/unit/fixture.h"

TestSuite(scheduler, .fini = fixture_fini);

#define OBJECT(...) ((struct json){ SLICE(#__VA_ARGS__), KIND_OBJECT })
#define WORDS(...)                                                                                                     \
    ((struct words){ (const char *[]){ __VA_ARGS__, NULL }, COUNT_OF(((const char *[]){ __VA_ARGS__ })) })
#define CHECKED(...) checked(&(struct task){ __VA_ARGS__ })
#define ASSERT_INVALID(complaint, ...)                                                                                 \
    do {                                                                                                               \
        ASSERT_REFUSED(task_check(&(struct task){ __VA_ARGS__ }, &refusal), STATUS_INVALID_PARAMS);                    \
        ASSERT_HOLDS(refusal.text, complaint);                                                                         \
    } while (0)

static const struct task *checked(struct task *task)
{
    cr_assert(task_check(task, &refusal), "%s", refusal.text);
    return task;
}

static struct verdict judge(const struct task *task, struct candidate candidate, struct catalog catalog)
{
    struct verdict verdict = *selection_rank(task, &candidate, 1, catalog, &test_arena);
    verdict.candidate = NULL;
    return verdict;
}

Test(scheduler, the_kind_follows_from_what_is_given)
{
    cr_assert_str_eq(CHECKED(.words = WORDS("ls"))->kind, "command");
    cr_assert_str_eq(CHECKED(.path = "a.py")->kind, "python");
    cr_assert_str_eq(CHECKED(.prompt_path = "p.md")->kind, "codex.exec");
    cr_assert_str_eq(CHECKED(.kind = "Codex.Goal", .goal = "Win.")->kind, "codex.goal");
}

Test(scheduler, a_task_that_is_unclear_is_refused)
{
    ASSERT_INVALID("nothing to run", .python = "pypy");
    ASSERT_INVALID("needs one of: path", .kind = "python");
    ASSERT_INVALID("prompt or promptPath, not both", .prompt = "a", .prompt_path = "b");
    ASSERT_INVALID("takes no goal", .prompt = "a", .goal = "b");
    ASSERT_INVALID("is empty", .line = " \n");
    ASSERT_INVALID("not UTF-8", .path = "a", .arguments = WORDS("\xff"));
    ASSERT_INVALID("over 100 KiB", .prompt = arena_text(&test_arena, filler(TASK_TEXT_MAX + 1)));
    ASSERT_INVALID("always at /workspace", .line = "ls", .sandbox_path = "/app");
    ASSERT_INVALID("snapshot or live", .line = "ls", .mount_mode = "nfs");
}

Test(scheduler, paths_are_rebased_onto_the_sandbox)
{
    const char *const cases[][2] = { { "a/./b/../c.py", "/workspace/a/c.py" },
                                     { "-c", "/workspace/-c" },
                                     { "/app//a.py", "/workspace/a.py" },
                                     { "/apple/a.py", "/apple/a.py" },
                                     { "/app/../../a.py", "/a.py" } };
    for (size_t index = 0; index < COUNT_OF(cases); index++)
        cr_assert_str_eq(task_file(CHECKED(.path = cases[index][0], .workspace_path = "/app/"), &test_arena),
                         cases[index][1]);
}

Test(scheduler, approvals_can_be_kept_and_a_session_has_a_plain_name)
{
    const char *bypass = "--dangerously-bypass-approvals-and-sandbox";
    cr_assert(words_have(task_command(CHECKED(.prompt = "a"), "r", &test_arena), bypass));
    cr_assert_not(
        words_have(task_command(CHECKED(.prompt = "a", .bypasses_approvals = { 0, true }), "r", &test_arena), bypass));
    cr_assert_str_eq(task_session_name(CHECKED(.goal = "a"), "r 1;/", &test_arena), "goal_r_1__");
}

Test(scheduler, priority_comes_first_and_then_the_order_of_the_list)
{
    const struct candidate candidates[] = { { "process", .priority = -1 },
                                            { "local", WORDS("runtime.codex") },
                                            { "local", WORDS("codex.exec", "runtime.codex") },
                                            { "nowhere", .priority = 5 } };
    const struct verdict *verdicts = selection_rank(CHECKED(.prompt = "a", .required = WORDS("isolation")), candidates,
                                                    COUNT_OF(candidates), (struct catalog){ 0 }, &test_arena);
    const size_t order[] = { 3, 1, 2, 0 };
    for (size_t index = 0; index < COUNT_OF(order); index++) {
        cr_assert_eq(verdicts[index].candidate, &candidates[order[index]]);
        cr_assert_eq(verdicts[index].state, order[index] == 2 ? VERDICT_FIT : VERDICT_REJECTED);
    }
    ASSERT_HOLDS(verdicts[0].reason, "nowhere");
    cr_assert_str_eq(verdicts[1].reason, "lacks codex.exec");
    cr_assert_str_eq(verdicts[3].reason, "lacks runtime.codex, codex.exec, isolation");
}

Test(scheduler, only_the_programs_of_the_kind_are_presumed)
{
    struct candidate presumed = { "local", .is_presumed = true };
    cr_assert_eq(judge(CHECKED(.path = "a"), presumed, (struct catalog){ 0 }).state, VERDICT_FIT);
    cr_assert_str_eq(judge(CHECKED(.path = "a", .required = WORDS("gpu")), presumed, (struct catalog){ 0 }).reason,
                     "lacks gpu");
}

/* clang-format off */
Test(scheduler, the_task_outranks_the_candidate_and_that_the_catalog_but_for_the_image)
{
    const struct catalog_entry entries[] = {
        { "py", "docker", OBJECT({"image":"own","env":{"B":"own","C":"own"}}) },
        { "py", NULL, OBJECT({"image":"default","user":"a","env":{"A":"default","B":"default"}}) },
        { "narrow", "local", OBJECT({"image":"/root"}) },
    };
    struct catalog catalog = { entries, COUNT_OF(entries) };
    struct candidate docker = { "docker", .config = OBJECT({"image":"other","user":"b","env":{"C":"candidate","D":"candidate"}}) };
    struct json config = judge(CHECKED(.line = "ls", .image = "py", .config = OBJECT({"env":{"D":"task"}})), docker, catalog).config;
    ASSERT_TEXT(scan_get(config, "env").text, "{\"A\":\"default\",\"B\":\"own\",\"C\":\"candidate\",\"D\":\"task\"}");
    ASSERT_TEXT(scan_get(config, "image").text, "\"own\"");
    ASSERT_TEXT(scan_get(config, "user").text, "\"b\"");

    ASSERT_TEXT(scan_get(judge(CHECKED(.line = "ls"), docker, catalog).config, "image").text, "\"other\"");
    ASSERT_HOLDS(judge(CHECKED(.line = "ls", .image = "narrow"), docker, catalog).reason, "no image for docker");
    ASSERT_HOLDS(judge(CHECKED(.line = "ls", .image = "py"), (struct candidate){ "process" }, catalog).reason, "does not support");
}
/* clang-format on */

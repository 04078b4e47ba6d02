/* A file of tasks, with and without --raw. */
#include "agent-client/commands/task_list.h"
#include "tests/fuzz/fuzz.h"

/* 0 if the file is refused, which must name it. */
static size_t count_tasks(struct slice text, bool is_raw)
{
    struct task_list list;
    struct error error;
    bool is_valid = task_list_parse(&list, "tasks.jsonl", text, is_raw, &error);
    size_t count = is_valid ? task_list_count(&list) : 0;
    assert(is_valid ? count > 0 : strstr(error.text, "tasks.jsonl") != NULL);
    task_list_fini(&list);
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t ordered = count_tasks(input_of(data, size), false), raw = count_tasks(input_of(data, size), true);
    /* Ordering by dependencies neither loses a line nor repeats one. */
    assert(!ordered || ordered == raw);
    return 0;
}

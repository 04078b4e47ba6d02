/* What a tar file or a Sandbank store becomes: a tree that holds only paths which can be stored. */
#include <unistd.h>

#include "common/file.h"
#include "common/tree.h"
#include "tests/fuzz/fuzz.h"
#include "workspace/exchange/sandbank_store.h"
#include "workspace/store/changes.h"

static char home[] = "/tmp/shoal-fuzz-XXXXXX";

static void remove_home(void)
{
    struct error error;
    tree_remove(home, &error);
}

static void make_home(void)
{
    struct error error;
    if (objects_exist_in(home))
        return;
    if (!mkdtemp(home) || !objects_create(home, &error))
        abort();
    atexit(remove_home);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer checkpoints = { 0 };
    DESCRIPTOR_AUTO int file = descriptor_holding(input_of(data, size));
    struct error error;
    struct objects objects;
    /* Nearly used up, since a few bytes of tar can stand for gigabytes of zeros. */
    struct report report = { .bytes = REPORT_BYTES_MAX - (1 << 20) };
    struct capture capture = { &objects, &report, "" };
    struct item tree = empty_directory;
    make_home();
    if (!objects_open(&objects, home, -1, &error))
        abort();
    bool is_read = size && data[0] == '{'
                       ? sandbank_store_read(&capture, input_of(data, size), &tree, &checkpoints, &arena)
                       : capture_tar(&capture, file, &tree);
    if (is_read && !(item_is_directory(tree) && changes_check_fit(&objects, "", tree)))
        abort();
    report_fini(&report);
    objects_close(&objects);
    return 0;
}

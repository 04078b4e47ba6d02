/* A SKILL.md is refused with a line number, or else what is stored of it says what the registry says. */
#include "providers/skills/front_matter.h"

#include "tests/fuzz/fuzz.h"

static void check_stored(const struct skill_file *file, const char *name, const char *description)
{
    ARENA_AUTO struct arena arena = { 0 };
    BUFFER_AUTO struct buffer text = { 0 };
    struct skill_file stored;
    struct error error;
    if (!skill_file_write(file, name, description, &text, &error)) {
        assert(error.status == STATUS_TOO_LARGE);
        return;
    }
    bool is_read = skill_file_read(&stored, buffer_slice(&text), &arena, &error);
    assert(is_read && !stored.has_odd_keys && slice_is(slice_of(stored.name), name));
    assert(slice_equals(stored.body, file->body));
    assert(slice_of(stored.description).size);
    bool is_blank = !description[strspn(description, " \t\n")];
    assert(is_blank || slice_starts_with(slice_of(description), slice_of(stored.description)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ARENA_AUTO struct arena arena = { 0 };
    struct skill_file file;
    struct error error;
    if (!skill_file_read(&file, input_of(data, size), &arena, &error)) {
        assert(slice_starts_with(slice_of(error.text), SLICE("line ")));
        return 0;
    }
    if (file.name && skill_check_name(file.name, &error))
        check_stored(&file, file.name, file.description ?: "");
    check_stored(&file, "renamed", "Says: \"this\"\n---\n");
    return 0;
}

#include "providers/scheduler/selection.h"

#include "common/emit.h"
#include "providers/provider.h"

struct json config_finish(struct buffer *object, struct arena *arena)
{
    emit_close(object, '}');
    return (struct json){ slice_of(arena_text(arena, buffer_slice(object))), KIND_OBJECT };
}

static struct json config_of(const char *key, const char *text, struct arena *arena)
{
    BUFFER_AUTO struct buffer object = { 0 };
    emit_open(&object, NULL, '{');
    emit_text(&object, key, text);
    return config_finish(&object, arena);
}

static struct json merge_flat(struct json under, struct json over, struct arena *arena)
{
    BUFFER_AUTO struct buffer object = { 0 };
    emit_open(&object, NULL, '{');
    for (int is_over = 0; is_over < 2; is_over++)
        SCAN_EACH (entry, is_over ? over : under) {
            const char *key = scan_text(entry.key, arena);
            if (entry.value.kind == KIND_NULL || (!is_over && scan_get(over, key).kind))
                continue;
            emit_foreign_key(&object, slice_of(key));
            emit_raw(&object, NULL, entry.value.text);
        }
    return config_finish(&object, arena);
}

struct json config_merge(struct json under, struct json over, struct arena *arena)
{
    struct json both = merge_flat(under, over, arena);
    if (scan_get(over, "env").kind != KIND_OBJECT)
        return both;
    BUFFER_AUTO struct buffer object = { 0 };
    emit_open(&object, NULL, '{');
    emit_raw(&object, "env", merge_flat(scan_get(under, "env"), scan_get(over, "env"), arena).text);
    return merge_flat(both, config_finish(&object, arena), arena);
}

/* Absent if the catalog does not know the name. */
static struct json look_up(struct catalog catalog, const char *name, const char *provider, struct arena *arena)
{
    struct json general = { 0 }, own = { 0 };
    bool is_known = false;
    for (size_t index = 0; index < catalog.count; index++) {
        const struct catalog_entry *entry = &catalog.entries[index];
        if (strcmp(entry->name, name) != 0)
            continue;
        is_known = true;
        if (!entry->provider)
            general = entry->config;
        else if (strcmp(entry->provider, provider) == 0)
            own = entry->config;
    }
    return is_known ? config_merge(general, own, arena) : (struct json){ 0 };
}

static bool configure(const struct task *task, struct catalog catalog, struct verdict *verdict, struct arena *arena,
                      struct error *error)
{
    const char *provider = verdict->candidate->provider;
    struct json given = config_merge(verdict->candidate->config, task->config, arena);
    const char *name = task->image ?: scan_text(scan_get(given, "image"), arena);
    struct json listed = look_up(catalog, name, provider, arena);
    const char *image = listed.kind ? scan_text(scan_get(listed, "image"), arena) : name;
    if (listed.kind && !*image)
        return fail(error, STATUS_NOT_FOUND, "the catalog's '%s' has no image for %s, and no default", name, provider);
    const struct json layers[] = { listed, verdict->candidate->config, task->config,
                                   config_of("image", *image ? image : NULL, arena),
                                   config_of("provider", provider, arena) };
    verdict->config = task_default_config(task);
    for (size_t index = 0; index < COUNT_OF(layers); index++)
        verdict->config = config_merge(verdict->config, layers[index], arena);
    struct plan plan;
    return plan_read(verdict->config, &plan, arena, error) && provider_choose(provider, &plan, error);
}

static struct words capabilities_of(const struct candidate *candidate, const struct provider *provider,
                                    struct arena *arena)
{
    BUFFER_AUTO struct buffer description = { 0 };
    provider_describe(provider, &description);
    struct words all =
        words_of(scan_get((struct json){ buffer_slice(&description), KIND_OBJECT }, "capabilities"), arena);
    words_add_all(&all, candidate->capabilities.items, arena);
    WORDS_ADD(&all, arena, "workspace.branch", "workspace.merge");
    return all;
}

static void list(struct buffer *names, const char *name)
{
    buffer_format(names, "%s%s", names->size ? ", " : "", name);
}

static bool check_capabilities(const struct task *task, struct verdict *verdict, struct arena *arena,
                               struct error *error)
{
    const struct candidate *candidate = verdict->candidate;
    const struct provider *provider = provider_choose(candidate->provider, &(struct plan){ 0 }, error);
    if (!provider)
        return false;
    struct words needs = task_needs(task, arena), has = capabilities_of(candidate, provider, arena);
    struct words presumable = candidate->is_presumed ? task_runtime_needs(task, arena) : (struct words){ 0 };
    BUFFER_AUTO struct buffer met = { 0 }, presumed = { 0 }, missing = { 0 };
    for (size_t index = 0; index < needs.count; index++) {
        const char *need = needs.items[index];
        list(words_have(has, need) ? &met : words_have(presumable, need) ? &presumed : &missing, need);
    }
    verdict->reason = arena_format(arena, "has %s%s%s", buffer_text(&met),
                                   presumed.size ? ", and is presumed to have " : "", buffer_text(&presumed));
    return !missing.size || fail(error, STATUS_UNSUPPORTED, "lacks %s", buffer_text(&missing));
}

struct verdict *selection_rank(const struct task *task, const struct candidate *candidates, size_t count,
                               struct catalog catalog, struct arena *arena)
{
    struct verdict *verdicts = arena_zeroed(arena, count * sizeof *verdicts);
    for (size_t index = 0; index < count; index++) {
        struct verdict verdict = { &candidates[index] };
        struct error error;
        if (!check_capabilities(task, &verdict, arena, &error) || !configure(task, catalog, &verdict, arena, &error))
            verdict = (struct verdict){ &candidates[index], VERDICT_REJECTED, arena_text(arena, slice_of(error.text)) };
        size_t place = index;
        for (; place && verdicts[place - 1].candidate->priority < candidates[index].priority; place--)
            verdicts[place] = verdicts[place - 1];
        verdicts[place] = verdict;
    }
    return verdicts;
}

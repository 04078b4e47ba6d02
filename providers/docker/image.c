#include "providers/docker/image.h"

#include "common/actor_state.h"
#include "common/clock.h"
#include "common/emit.h"
#include "providers/report.h"

#define REFERENCE_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/:@"

enum {
    PROGRESS_INTERVAL_MS = 1000,
    LAYER_ID_SIZE = 16,
};

struct layer {
    char id[LAYER_ID_SIZE + 1];
    uint64_t received, size;
    bool is_complete;
};

struct pull {
    const struct launch *launch;
    struct error *error;
    struct buffer layers;
    uint64_t due_ms;
};

static struct layer *layer_named(struct pull *pull, struct slice id)
{
    struct layer wanted = { 0 };
    slice_put(wanted.id, slice_head(id, LAYER_ID_SIZE));
    for (size_t index = 0; index < BUFFER_COUNT(&pull->layers, struct layer); index++)
        if (strcmp(BUFFER_ITEMS(&pull->layers, struct layer)[index].id, wanted.id) == 0)
            return &BUFFER_ITEMS(&pull->layers, struct layer)[index];
    BUFFER_PUSH(&pull->layers, wanted);
    return &BUFFER_ITEMS(&pull->layers, struct layer)[BUFFER_COUNT(&pull->layers, struct layer) - 1];
}

static void count_progress(struct pull *pull, struct json line, struct arena *arena)
{
    struct slice status = scan_string(scan_get(line, "status"), arena), id = scan_string(scan_get(line, "id"), arena);
    struct json detail = scan_get(line, "progressDetail");
    if (!id.size || !detail.kind || slice_starts_with(status, SLICE("Pulling from")))
        return;
    struct layer *layer = layer_named(pull, id);
    if (slice_is(status, "Downloading")) {
        layer->received = scan_number(scan_get(detail, "current"));
        layer->size = scan_number(scan_get(detail, "total"));
    }
    layer->is_complete |= slice_is(status, "Download complete") || slice_is(status, "Already exists") ||
                          slice_is(status, "Pull complete");
}

static void note_progress(const struct pull *pull, const char *state)
{
    const struct order *order = pull->launch->order;
    uint64_t received = 0, size = 0, complete = 0;
    for (size_t index = 0; index < BUFFER_COUNT(&pull->layers, struct layer); index++) {
        const struct layer *layer = &BUFFER_ITEMS(&pull->layers, struct layer)[index];
        received += layer->is_complete ? layer->size : layer->received;
        size += layer->size;
        complete += layer->is_complete;
    }
    BUFFER_AUTO struct buffer data = { 0 };
    emit_open(&data, NULL, '{');
    emit_text(&data, "image", pull->launch->image);
    emit_text(&data, "state", state);
    emit_number(&data, "layers", BUFFER_COUNT(&pull->layers, struct layer));
    emit_number(&data, "layersDone", complete);
    emit_number(&data, "bytes", size);
    emit_number(&data, "bytesDone", received);
    emit_close(&data, '}');
    actor_note(order->job, order->session_id, order->name, "image.pull", buffer_slice(&data));
}

static bool on_line(void *context, struct json line)
{
    struct pull *pull = context;
    const struct order *order = pull->launch->order;
    ARENA_AUTO struct arena arena = { 0 };
    /* The reply's status went out before the trouble began, so this is the only word of it. */
    if (scan_get(line, "error").kind || scan_get(line, "errorDetail").kind)
        return fail(pull->error, STATUS_FAILED, "%s",
                    scan_text(scan_get(scan_get(line, "errorDetail"), "message"), &arena));
    count_progress(pull, line, &arena);
    if (clock_left_ms(pull->due_ms))
        return true;
    pull->due_ms = clock_steady_ms() + PROGRESS_INTERVAL_MS;
    note_progress(pull, "pulling");
    struct json known;
    struct subject subject = { order->job, order->session_id, order->name, *pull->launch->sandbox };
    return (report_ask(&subject, "actor.sandboxKnown", NO_SLICE, &known) &&
            !scan_is_true(scan_get(known, "isStopping"))) ||
           fail(pull->error, STATUS_FAILED, "the sandbox was stopped, or its time ran out");
}

static bool pull_image(const struct launch *launch, struct engine *engine)
{
    struct pull pull = { launch, engine->error };
    struct engine stream = { engine->arena, engine->cancelled,
                             engine->error, on_line,
                             &pull,         .patience_seconds = ENGINE_SLOW_SECONDS };
    /* Without a tag, the engine would pull every one. */
    bool has_tag = strpbrk(strrchr(launch->image, '/') ?: launch->image, ":@");
    bool is_pulled = engine_call(&stream, "POST", NO_SLICE, "/images/create?fromImage=%s%s", launch->image,
                                 has_tag ? "" : "&tag=latest");
    note_progress(&pull, is_pulled ? "done" : "failed");
    buffer_fini(&pull.layers);
    return is_pulled || fail_within(engine->error, "cannot pull %s", launch->image);
}

bool image_obtain(const struct launch *launch, struct engine *engine, struct json *configuration)
{
    const char *image = launch->image;
    if (!image)
        return fail(engine->error, STATUS_INVALID_PARAMS,
                    "the docker provider needs an image, such as --image debian:12");
    if (image[strspn(image, REFERENCE_CHARACTERS)] || strchr("./", image[0]) || strstr(image, "/."))
        return fail(engine->error, STATUS_INVALID_PARAMS, "'%.200s' is not the name of a container image", image);
    bool is_there = engine_call(engine, "GET", NO_SLICE, "/images/%s/json", image) ||
                    (engine->error->status == STATUS_NOT_FOUND && pull_image(launch, engine) &&
                     engine_call(engine, "GET", NO_SLICE, "/images/%s/json", image));
    *configuration = scan_get(engine->reply, "Config");
    return is_there;
}

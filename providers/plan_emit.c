/* Writing a plan. */
#include <inttypes.h>

#include "common/emit.h"
#include "providers/plan.h"

static void emit_mounts(const struct mount *mounts, size_t count, const char *const keys[3], struct buffer *out)
{
    if (!count)
        return;
    emit_open(out, keys[0], '[');
    for (const struct mount *mount = mounts; mount < mounts + count; mount++) {
        emit_open(out, NULL, '{');
        emit_text(out, keys[1], mount->host);
        emit_text(out, keys[2], mount->guest);
        emit_boolean(out, "readOnly", mount->is_read_only);
        emit_close(out, '}');
    }
    emit_close(out, ']');
}

static void emit_resources(const struct resources *resources, struct buffer *out)
{
    emit_open(out, "resources", '{');
    if (resources->millicores) {
        emit_key(out, "cpu");
        buffer_format(out, "%" PRIu64 ".%03" PRIu64, resources->millicores / 1000, resources->millicores % 1000);
    }
    emit_number_if(out, "memory", resources->memory_mb);
    emit_number_if(out, "processes", resources->processes);
    emit_close(out, '}');
}

static void emit_workspace(const struct workspace_use *use, struct buffer *out)
{
    const char *const texts[][2] = { { "name", use->name },
                                     { "path", use->path },
                                     { "ref", use->ref },
                                     { "mode", use->mode },
                                     { "resolution", use->resolution } };
    emit_open(out, "workspace", '{');
    for (size_t index = 0; index < COUNT_OF(texts); index++)
        emit_string_if(out, texts[index][0], slice_of(texts[index][1]));
    if (use->deletes_missing.given)
        emit_boolean(out, "deleteMissing", use->deletes_missing.value);
    emit_close(out, '}');
}

static void emit_service_names(struct json bindings, struct buffer *out)
{
    emit_open(out, "services", '[');
    SCAN_EACH (binding, bindings)
        emit_raw(out, NULL, scan_get(binding.value, "name").text);
    emit_close(out, ']');
}

void plan_describe(const struct plan *plan, struct buffer *out)
{
    emit_string_if(out, "image", slice_of(plan->image));
    emit_string_if(out, "snapshot", slice_of(plan->snapshot));
    emit_string_if(out, "user", slice_of(plan->user));
    emit_string_if(out, "network", slice_of(plan->network));
    if (plan->hosts.count)
        words_emit(plan->hosts, "allowHosts", out);
    if (plan->skills.count)
        words_emit(plan->skills, "skills", out);
    if (plan->services.kind)
        emit_service_names(plan->services, out);
    emit_mounts(plan->volumes, plan->volume_count, (const char *[]){ "volumes", "id", "mountPath" }, out);
    emit_resources(&plan->resources, out);
    if (plan->workspace.name)
        emit_workspace(&plan->workspace, out);
}

static void emit_ports_and_secrets(const struct plan *plan, struct buffer *out)
{
    emit_open(out, "ports", '[');
    for (const struct port *port = plan->ports; port < plan->ports + plan->port_count; port++) {
        emit_key(out, NULL);
        buffer_format(out, "[%u,%u]", port->host, port->guest);
    }
    emit_close(out, ']');
    emit_open(out, "secrets", '[');
    for (const struct secret *secret = plan->secrets; secret < plan->secrets + plan->secret_count; secret++) {
        emit_open(out, NULL, '{');
        emit_text(out, "name", secret->name);
        emit_text(out, "value", secret->value);
        emit_text(out, "upstream", secret->upstream);
        emit_close(out, '}');
    }
    emit_close(out, ']');
}

void plan_emit(const struct plan *plan, struct buffer *out)
{
    emit_open(out, NULL, '{');
    if (plan->command.count)
        words_emit(plan->command, "command", out);
    emit_open(out, "env", '{');
    for (size_t index = 0; index < plan->environment.count; index++) {
        struct slice value = slice_of(plan->environment.items[index]);
        emit_foreign_key(out, slice_split(&value, '='));
        emit_string(out, NULL, value);
    }
    emit_close(out, '}');
    emit_text(out, "cwd", plan->directory);
    if (plan->driven.kind)
        emit_raw(out, "driven", plan->driven.text);
    if (plan->services.kind)
        emit_raw(out, "bindings", plan->services.text);
    if (plan->sidecar.kind)
        emit_raw(out, "sidecar", plan->sidecar.text);
    emit_mounts(plan->mounts, plan->mount_count, (const char *[]){ "mounts", "host", "guest" }, out);
    emit_ports_and_secrets(plan, out);
    plan_describe(plan, out);
    emit_close(out, '}');
}

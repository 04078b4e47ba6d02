#include "providers/provider.h"

#include "providers/local/local.h"
#include "providers/process/process.h"

const struct provider *const providers[] = { &local_provider, &process_provider, NULL };

const struct provider *provider_find(const char *name)
{
    const struct provider *const *provider = providers;
    while (*provider && strcmp((*provider)->name, name) != 0)
        provider++;
    return *provider;
}

const struct provider *provider_choose(const char *name, const struct plan *plan, struct error *error)
{
    const struct provider *provider = name ? provider_find(name) : providers[0];
    if (provider && (provider->can_mount || !plan->mount_count))
        return provider;
    BUFFER_AUTO struct buffer names = { 0 };
    for (const struct provider *const *other = providers; *other; other++)
        buffer_format(&names, "%s%s", names.size ? ", " : "", (*other)->name);
    if (provider)
        error_set(error, STATUS_UNSUPPORTED, "the %s provider does not support mounts", provider->name);
    else
        error_set(error, STATUS_UNSUPPORTED, "there is no provider '%.100s'; the providers are: %s", name,
                  buffer_text(&names));
    return NULL;
}

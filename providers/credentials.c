#include "providers/credentials.h"

#include <strings.h>

static const char *const endings[] = { "token",      "key",         "secret", "password", "passwd", "authorization",
                                       "credential", "credentials", "cookie", "headers",  "_pat",   "_auth" };

static struct slice trim_end(struct slice text, const char *bytes)
{
    while (text.size && text.data[text.size - 1] && strchr(bytes, text.data[text.size - 1]))
        text.size--;
    return text;
}

static bool ends_with(struct slice text, const char *ending)
{
    size_t size = strlen(ending);
    return text.size >= size && strncasecmp(text.data + text.size - size, ending, size) == 0;
}

/* Codex's env_key only names a variable. */
bool credentials_have_name(struct slice name)
{
    for (size_t index = 0; index < COUNT_OF(endings); index++)
        if (ends_with(name, endings[index]))
            return !ends_with(name, "env_key");
    return false;
}

/* Whether what comes before a quote is such a key and its `:` or `=`. */
static bool introduces_credential(struct slice before)
{
    before = trim_end(before, " \t\r\n");
    if (!ends_with(before, ":") && !ends_with(before, "="))
        return false;
    return credentials_have_name(trim_end(slice_head(before, before.size - 1), " \t\r\n\"'"));
}

/* The size of the string that starts the text, with its quotes; 0 if it does not end on its line. */
static size_t string_size(struct slice text)
{
    char quote = text.data[0];
    for (size_t size = 1; size < text.size && text.data[size] != '\n'; size++) {
        if (text.data[size] == quote)
            return size + 1;
        size += quote == '"' && text.data[size] == '\\';
    }
    return 0;
}

void credentials_blank(struct slice text, struct buffer *out)
{
    for (size_t at = 0; at < text.size;) {
        struct slice rest = slice_after(text, at);
        size_t size = rest.data[0] == '"' || rest.data[0] == '\'' ? string_size(rest) : 0;
        bool is_credential = size && introduces_credential(slice_head(text, at));
        buffer_append(out, is_credential ? SLICE("\"\"") : slice_head(rest, size ?: 1));
        at += size ?: 1;
    }
}

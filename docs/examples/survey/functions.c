/* Reports each function and its length. In these sources only a function's braces stand alone in the first column. */
#include <ctype.h>
#include <shoal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The word before the first parenthesis. */
static void find_name(const char *signature, char *name, size_t size)
{
    const char *end = strchr(signature, '(');
    const char *start = end;
    while (start && start > signature && (isalnum((unsigned char)start[-1]) || start[-1] == '_'))
        start--;
    if (start != end)
        snprintf(name, size, "%.*s", (int)(end - start), start);
}

static int survey(const char *path, FILE *report)
{
    FILE *source = fopen(path, "r");
    char line[1024], name[128] = "?"; /* For one whose line starts with an attribute. */
    int count = 0;
    for (int number = 1, opened = 0; source && fgets(line, sizeof line, source); number++) {
        if (strcmp(line, "{\n") == 0) {
            opened = number;
        } else if (opened && strcmp(line, "}\n") == 0) {
            fprintf(report, "%s %s %d\n", path, name, number - opened + 1);
            opened = 0;
            count++;
        } else if (!opened && isalpha((unsigned char)line[0])) {
            find_name(line, name, sizeof name);
        }
    }
    if (source)
        fclose(source);
    return count;
}

static enum shoal_result work(struct shoal *client, const struct shoal_message *task)
{
    char *paths = strdup(task->text ? task->text : ""), *text = NULL, summary[64];
    size_t size;
    FILE *report = open_memstream(&text, &size);
    int count = 0;
    for (const char *path = strtok(paths, " "); path; path = strtok(NULL, " "))
        count += survey(path, report);
    fclose(report);
    snprintf(summary, sizeof summary, "measured %d functions", count);

    /* The task is acknowledged last: if this program died before, it would be offered again. */
    enum shoal_result result = shoal_send(client, task->from, "report", text, SHOAL_TEXT, NULL);
    result = result ? result : shoal_ack(client, task->id);
    free(paths);
    free(text);
    return result ? result : shoal_complete(client, "success", summary);
}

int main(void)
{
    struct shoal *client;
    const struct shoal_message *task;
    int failed = shoal_open(&client, NULL) || shoal_receive(client, 60000, &task) || work(client, task);
    if (failed)
        fprintf(stderr, "functions: %s\n", shoal_error(client));
    shoal_close(client);
    return failed;
}

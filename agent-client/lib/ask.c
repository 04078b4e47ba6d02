#include "agent-client/lib/ask.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/clock.h"

bool client_ask(struct client *client, struct slice params, uint64_t until_ms, struct json *answer)
{
    struct json result;
    if (!client_call(client, &(struct request){ "question.ask", params, true }, &result))
        return false;
    char question[48];
    uint64_t id = scan_number(scan_get(result, "id"));
    snprintf(question, sizeof question, "{\"id\":%" PRIu64 "}", id);
    do {
        if (!client_call(client, &(struct request){ "question.wait", slice_of(question), true, "wait", until_ms },
                         &result))
            return false;
        *answer = scan_get(scan_get(result, "answer"), "payload");
    } while (answer->kind == KIND_ABSENT && clock_left_ms(until_ms));
    return answer->kind || fail(&client->error, STATUS_TIMED_OUT, "question %" PRIu64 " has no answer yet", id);
}

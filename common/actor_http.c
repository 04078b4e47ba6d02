#include "common/actor_http.h"

enum {
    /* So that a progress callback is heard from while nothing arrives. */
    TICK_MS = 1000,
};

CURLcode http_perform(CURL *transfer, int cancelled)
{
    CURLM *multi = curl_multi_init();
    struct curl_waitfd watched = { cancelled, CURL_WAIT_POLLIN, 0 };
    int running = 1, queued;
    curl_multi_add_handle(multi, transfer);
    while (!watched.revents && curl_multi_perform(multi, &running) == CURLM_OK && running)
        curl_multi_poll(multi, &watched, cancelled >= 0, TICK_MS, NULL);
    const CURLMsg *outcome = curl_multi_info_read(multi, &queued);
    CURLcode code = outcome ? outcome->data.result : CURLE_ABORTED_BY_CALLBACK;
    curl_multi_remove_handle(multi, transfer);
    curl_multi_cleanup(multi);
    return code;
}

/* libcurl within a job. */
#pragma once

#include <curl/curl.h>

/* Like curl_easy_perform, but it ends at once, with CURLE_ABORTED_BY_CALLBACK, if `cancelled` becomes readable. */
CURLcode http_perform(CURL *transfer, int cancelled);

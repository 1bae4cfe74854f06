/* What the parts of the client share. */
#pragma once

#include "cli/client/client.h"

#include <curl/curl.h>

#define REPLY_BYTES_MAX (64 * MIB)

/* A libcurl handle, with the connections that it keeps open. */
typedef struct Transfer {
    CURLM *multi;
    CURL *easy;
    char message[CURL_ERROR_SIZE];
} Transfer;

Transfer *transfer_new(void);
void transfer_free(Transfer *transfer);
/* Resets the handle and aims it at the client's server. */
void transfer_prepare(Transfer *transfer, const Client *client, const char *path);
/* Runs the handle in the calling task, and leaves it in `multi`. */
int transfer_run(Transfer *transfer, const Client *client, Error *error);

/* Turns an error reply of either shape into `error`. */
int reply_failure(long status, const void *body, size_t length, Error *error);

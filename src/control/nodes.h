/* Control's connection to its nodes, and through them to guests. */
#pragma once

#include "control/sandbox.h"
#include "image/template.h"
#include "wire/mux.h"

#define NODE_CALL_TIMEOUT_MS 30000

/* What nodes report. Called from a task. */
typedef struct NodeObserver {
    /* On each connection, before any create: `sandboxes` has a key for each that the node holds. */
    int (*on_connected)(const char *node_id, json_t *sandboxes, Error *error);
    int (*on_sandbox_failed)(const char *sandbox_id, const char *reason, const char *message,
                             Error *error);
} NodeObserver;

/* Connects to the node at `socket_path`, and again whenever that connection ends. */
void nodes_start(const char *socket_path, const NodeObserver *observer);
void nodes_stop(void);

/* A request to the node that holds `sandbox`. Its id is added to `request` as "sandbox". */
int node_open(const Sandbox *sandbox, json_t *request, Stream **ret, Error *error);
int node_call(const Sandbox *sandbox, json_t *request, json_t **ret, Error *error);

/* A request to the sandbox's agent, waiting first while the sandbox is being created. All that
 * comes back is written by the guest: check it. If the sandbox dies, the stream fails with
 * -EHOSTDOWN. */
int agent_open(const Sandbox *sandbox, json_t *request, Stream **ret, Error *error);
int agent_call(const Sandbox *sandbox, json_t *request, Deadline deadline, json_t **ret,
               Error *error);

/* These take no Sandbox: the request names one itself, or is about none. */
int nodes_open(const json_t *request, Stream **ret, Error *error);
int nodes_call(json_t *request, json_t **ret, Error *error);
/* 0 if a create would succeed now; otherwise -EAGAIN with the reason. */
int nodes_check_ready(Error *error);
/* "sha256:...", as last reported, or NULL while the image is not built. */
const char *nodes_template_digest(const Template *template);
/* Refuses at once a sandbox for which no node has room. */
int nodes_place(const Shape *shape, Id *ret_node_id, Error *error);

/* {"driver", "accelerator", "version", "memory_mib", "sandboxes", "slots",
 *  "pooled", "warm", "slot_misses", "pool_misses", "ready"}, asked of the node now. */
int nodes_describe(json_t **ret, Error *error);

/* Control's connection to its nodes, and through them to guests. */
#pragma once

#include "control/sandbox.h"
#include "wire/mux.h"

#define NODE_CALL_TIMEOUT_MS 30000

/* A request to the node that holds `sandbox`. Its id is added to `request` as "sandbox". */
int node_open(const Sandbox *sandbox, json_t *request, Stream **ret, Error *error);
int node_call(const Sandbox *sandbox, json_t *request, json_t **ret, Error *error);

/* A request to the sandbox's agent, waiting first while the sandbox is being created. All that
 * comes back is written by the guest: check it. If the sandbox dies, the stream fails with
 * -EHOSTDOWN. */
int agent_open(const Sandbox *sandbox, json_t *request, Stream **ret, Error *error);
int agent_call(const Sandbox *sandbox, json_t *request, Deadline deadline, json_t **ret,
               Error *error);

/* A request about no one sandbox. */
int nodes_call(json_t *request, json_t **ret, Error *error);
/* 0 if a create would succeed now; otherwise -EAGAIN with the reason. */
int nodes_check_ready(Error *error);
/* Refuses at once a sandbox for which no node has room. */
int nodes_place(const Shape *shape, Id *ret_node_id, Error *error);

/* {"driver", "accelerator", "version", "memory_mib", "memory_free_mib", "sandboxes", "slots",
 *  "pooled", "slot_misses", "pool_misses", "ready"}, asked of the node now. */
int nodes_describe(json_t **ret, Error *error);

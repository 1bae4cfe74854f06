/* What control, a node and a gateway say to each other about egress. Each is one request and one
 * reply. The node sets "sandbox" on whatever it passes up, so a gateway speaks only for its own. */
#pragma once

/* Gateway or node to control ------------------------------------------------------------------ */

/* {} -> the plan, for policy_from_plan. It holds no secret. */
#define EGRESS_OP_PLAN "egress.plan"

/* {"host", "public_key": PEM, P-256} -> {"certificate": PEM, "expires_at": Unix ms}
 * -EACCES unless the plan intercepts that host; -EUSERS past the rate of new certificates. */
#define EGRESS_OP_CERTIFICATE "egress.certificate"

/* {"binding": id} -> {"ttl_ms", "masks": [text], and by the binding's kind either
 *     "value": the whole header value, or the query parameter before percent-encoding, or
 *     "sigv4": {"access_key_id", "secret_access_key", "session_token"?, "region"?, "service"?}}
 * Keep it for ttl_ms at most. "masks" are the texts to remove from responses, in any encoding. On
 * failure the request is refused; the error's message is fit for the guest. */
#define EGRESS_OP_CREDENTIAL "egress.credential"

/* {"entries": [entry]} -> {}. An entry has "time" (Unix ms), "kind" ("dns", "connection" or
 * "request"), "action" ("allow", "deny" or "error"), and whichever apply of "host", "address",
 * "port", "protocol" ("tls", "http", "https", "tcp"), "method", "path" (without its query),
 * "status", "rule", "reason", "credentials" (names), "bytes_sent" and "bytes_received" (by the
 * guest).
 * {"time", "kind": "dropped", "count"} stands for entries lost to the rate limit. */
#define EGRESS_OP_LOG "egress.log"
#define EGRESS_LOG_BATCH_MAX 256

/* Control to node ----------------------------------------------------------------------------- */

/* {} -> {}. The plan or a secret has changed. With no gateway running, the node replies at once.
 * Otherwise it fetches the plan again, and replies once the gateway has forgotten its credentials
 * and closed the flows that the plan refuses or whose binding has gone. If that fails, the node
 * ends the gateway. A plan or credential that was asked for before this must not be kept after it.
 */
#define EGRESS_OP_REFRESH "egress.refresh"

#include "control/control.h"

#include "control/egress.h"
#include "control/lifecycle.h"
#include "control/nodes.h"
#include "store/db.h"

int control_start(const char *data_dir, Error *error) {
    static const NodeObserver observer = {lifecycle_reconcile, lifecycle_record_failure};
    AUTO_FREE char *database = xasprintf("%s/airlock.db", data_dir);
    AUTO_FREE char *node_socket = xasprintf("%s/node.sock", data_dir);
    TRY(db_open(database, error));
    TRY(keys_bootstrap(data_dir, error));
    TRY(egress_init(data_dir, error));
    nodes_start(node_socket, &observer);
    expiry_start();
    return 0;
}

void control_stop(void) {
    expiry_stop();
    nodes_stop();
    lifecycle_stop();
    egress_done();
    db_close();
}

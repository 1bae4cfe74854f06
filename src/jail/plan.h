/* How jail.c hands a jail to enter.c. After the jail's own descriptors come these three. */
#pragma once

enum {
    PLAN_FD,    /* the JailSpec, as JSON */
    REPORT_FD,  /* gets "+" once the process is confined, and a JSON error if anything fails */
    NETWORK_FD, /* the namespace to join, if there is one */
    PLAN_FD_COUNT,
};

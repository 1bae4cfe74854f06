/* The guest agent: PID 1 of every sandbox. */
#include "guest/boot.h"
#include "guest/channel.h"
#include "guest/process.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void run(void *error) {
    if (processes_init(error) == 0)
        channel_serve(error);
}

int main(void) {
    if (getpid() != 1) {
        fputs("airlock-agent runs only as the first process of a sandbox\n", stderr);
        return 2;
    }
    signal(SIGPIPE, SIG_IGN);
    memory_init();

    Error error = {0};
    if (guest_boot(&error) == 0)
        loop_run(run, &error);
    /* The kernel now panics, and the host reports this line. */
    fprintf(stderr, "agent failed: %s\n", error.message);
    return 1;
}

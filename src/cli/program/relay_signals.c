/* Passes our signals on to the program. One that cannot get there acts on us instead, so that a
 * dead server or a blocked pipe never leaves us deaf to Ctrl-C. */
#include "cli/program/relay.h"
#include "cli/program/terminal.h"

#include <signal.h>

#define PATIENCE_MS 3000

static const int caught[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};

typedef struct Catcher {
    Relay *relay;
    sigset_t pending;
    int last_passed;
    Deadline check_at;
} Catcher;

static void on_signal(int signal, UNUSED short events, void *argument) {
    Catcher *catcher = argument;
    if (signal == SIGWINCH)
        catcher->relay->resized = true;
    else
        sigaddset(&catcher->pending, signal);
    condition_wake(&catcher->relay->changed);
}

static void die_of(int number) {
    terminal_restore();
    signal(number, SIG_DFL);
    raise(number);
}

static void pass_on(Catcher *catcher, int signal) {
    Relay *relay = catcher->relay;
    for (Deadline deadline = deadline_in(PATIENCE_MS); !relay->started;) {
        int waited = condition_wait(&relay->changed, deadline);
        if (waited == -ECANCELED)
            return;
        if (waited < 0)
            die_of(signal);
    }
    /* -ENOENT: it has just exited. An interactive shell would ignore the signal that ends us. */
    int result = relay_signal(relay, relay->terminal && signal == SIGTERM ? SIGHUP : signal, NULL);
    if (result < 0 && result != -ENOENT && result != -ECANCELED)
        die_of(signal);
    if (signal != SIGUSR1 && signal != SIGUSR2) {
        catcher->last_passed = signal;
        catcher->check_at = deadline_in(PATIENCE_MS);
    }
}

/* The program's exit comes after its output, which nobody may be reading. */
static void check_output_moves(Catcher *catcher) {
    int64_t since = catcher->relay->writing_since;
    if (since && clock_monotonic_ms() - since > PATIENCE_MS / 2)
        die_of(catcher->last_passed);
    catcher->check_at = FOREVER;
}

static int take_pending(Catcher *catcher) {
    for (size_t i = 0; i < COUNT(caught); i++)
        if (sigismember(&catcher->pending, caught[i])) {
            sigdelset(&catcher->pending, caught[i]);
            return caught[i];
        }
    return 0;
}

void relay_signals(void *argument) {
    Catcher catcher = {.relay = argument, .check_at = FOREVER};
    sigemptyset(&catcher.pending);
    struct event *events[COUNT(caught)];
    for (size_t i = 0; i < COUNT(caught); i++) {
        struct sigaction inherited;
        sigaction(caught[i], NULL, &inherited);
        events[i] = evsignal_new(loop_base(), caught[i], on_signal, &catcher);
        if (caught[i] != SIGHUP || inherited.sa_handler != SIG_IGN) /* nohup */
            event_add(events[i], NULL);
    }
    while (!task_is_cancelled()) {
        int signal = take_pending(&catcher);
        if (signal)
            pass_on(&catcher, signal);
        else if (condition_wait(&catcher.relay->changed, catcher.check_at) == -ETIMEDOUT)
            check_output_moves(&catcher);
    }
    for (size_t i = 0; i < COUNT(caught); i++)
        event_free(events[i]);
}

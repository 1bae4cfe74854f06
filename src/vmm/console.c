#include "vmm/console.h"

#include "base/task.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KEPT (8 * KIB)
#define BYTES_PER_SECOND (64 * KIB)

struct Console {
    int fd;
    Jail *jail;
    Task *reader;
    char *text; /* allocated at the first byte */
    size_t length;
};

/* Firecracker has no power switch, so there a guest that powers off halts too. One that reboots may
 * fault before Firecracker has noticed the reset, which then exits as if it had failed. */
static bool shows_halt(const char *text) {
    return strstr(text, "reboot: System halted") || strstr(text, "reboot: Power ") ||
           strstr(text, "reboot: Restarting system") || strstr(text, "sysrq: Resetting");
}

static ssize_t read_more(Console *console) {
    if (!console->text)
        console->text = xcalloc(1, 2 * KEPT + 1);
    if (console->length > KEPT) {
        memmove(console->text, console->text + console->length - KEPT, KEPT + 1);
        console->length = KEPT;
    }
    char *fresh = console->text + console->length;
    ssize_t got = read(console->fd, fresh, KEPT);
    for (ssize_t i = 0; i < got; i++)
        if (fresh[i] == '\0' || fresh[i] == '\r')
            fresh[i] = ' ';
    console->length += got > 0 ? (size_t)got : 0;
    console->text[console->length] = '\0';
    return got;
}

static void keep_reading(void *argument) {
    Console *console = argument;
    for (ssize_t got;
         task_wait_fd(console->fd, EV_READ, FOREVER) == 0 && (got = read_more(console)) != 0;) {
        if (shows_halt(console->text))
            jail_kill(console->jail);
        /* A guest that floods its console then waits, and costs us next to nothing. */
        task_sleep(10 + (got > 0 ? got : 0) * 1000 / (int64_t)BYTES_PER_SECOND);
    }
}

Console *console_new(int fd, Jail *jail) {
    Console *console = NEW(Console);
    *console = (Console){.fd = fd, .jail = jail, .reader = task_start(keep_reading, console)};
    return console;
}

void console_free(Console *console) {
    if (!console)
        return;
    task_stop(console->reader);
    close(console->fd);
    free(console->text);
    free(console);
}

static int line_length(const char *line) {
    size_t length = strcspn(line, "\n");
    while (length > 0 && line[length - 1] == ' ')
        length--;
    return length < 200 ? (int)length : 200;
}

void console_explain(Console *console, const char *how, Error *cause) {
    while (read_more(console) > 0)
        ;
    const char *text = text_trim(console->text);
    console->length = strlen(console->text);
    const char *agent = strstr(text, "agent failed: ");
    const char *panic =
        text_after(strstr(text, "Kernel panic - not syncing: "), "Kernel panic - not syncing: ");
    const char *last = strrchr(text, '\n') ? strrchr(text, '\n') + 1 : text;
    const char *reason = "vmm_exit";
    if (panic) {
        reason = "guest_panic";
        const char *line = agent ? agent : panic;
        error_describe(cause, EHOSTDOWN, NULL, "the guest's kernel panicked: %.*s",
                       line_length(line), line);
    } else if (shows_halt(text) || text_equal(how, "exited with status 0")) {
        reason = "guest_shutdown";
        error_describe(cause, EHOSTDOWN, NULL, "the guest shut down or rebooted");
    } else {
        error_describe(cause, EHOSTDOWN, NULL, "the VMM %s%s%.*s", how, last[0] ? ": " : "",
                       line_length(last), last);
    }
    error_set_reason(cause, reason);
}

#include "cli/program/terminal.h"

#include "base/text.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

static struct termios saved;
static bool is_raw;

json_t *terminal_size(void) {
    struct winsize size = {0};
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && (!size.ws_col || !size.ws_row); fd++)
        ioctl(fd, TIOCGWINSZ, &size);
    return json_pack("{s:i, s:i}", "cols", size.ws_col ? size.ws_col : 80, "rows",
                     size.ws_row ? size.ws_row : 24);
}

const char *terminal_type(void) {
    /* Debian's base system has these. The terminals that it lacks all imitate the first. */
    static const char *const known[] = {"xterm-256color",
                                        "xterm",
                                        "tmux-256color",
                                        "tmux",
                                        "screen-256color",
                                        "screen",
                                        "rxvt-unicode-256color",
                                        "linux",
                                        "vt100",
                                        "vt220",
                                        "dumb"};
    for (size_t i = 0; i < COUNT(known); i++)
        if (text_equal(known[i], getenv("TERM")))
            return known[i];
    return known[0];
}

void terminal_make_raw(void) {
    if (is_raw || tcgetattr(STDIN_FILENO, &saved) < 0)
        return;
    struct termios raw = saved;
    cfmakeraw(&raw);
    is_raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0;
}

void terminal_restore(void) {
    if (is_raw)
        tcsetattr(STDIN_FILENO, TCSANOW, &saved);
    is_raw = false;
}

#include "guest/identity.h"

#include "base/file.h"
#include "guest/account.h"
#include "guest/environment.h"
#include "guest/operations.h"
#include "guest/priority.h"
#include "guest/spawn.h"

#include <fcntl.h>
#include <linux/random.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <time.h>
#include <unistd.h>

#define ENTROPY_MIN 64 /* hex digits */
#define ENTROPY_MAX 128

/* Files of /etc that name the sandbox. They are kept in memory, so a restore writes no disk. */
enum {
    HOSTNAME,
    HOSTS,
    MACHINE_ID,
    FILE_COUNT
};
static const char *const file_names[FILE_COUNT] = {"hostname", "hosts", "machine-id"};
static int files[FILE_COUNT];
static size_t file_lengths[FILE_COUNT];
static int random_fd = -1;

int identity_prepare(Error *error) {
    random_fd = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
    if (random_fd < 0)
        return error_errno(error, "cannot open /dev/urandom");
    TRY(folder_make(IDENTITY_FOLDER, 0755, error));
    for (int i = 0; i < FILE_COUNT; i++) {
        AUTO_FREE char *source = xasprintf(IDENTITY_FOLDER "/%s", file_names[i]);
        AUTO_FREE char *target = xasprintf("/etc/%s", file_names[i]);
        unlink(target);
        TRY(file_write(target, "", error));
        files[i] = open(source, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
        if (files[i] < 0 || mount(source, target, NULL, MS_BIND, NULL) < 0)
            return error_errno(error, "cannot prepare %s", target);
    }
    return 0;
}

/* Mixing in is not enough: without the reseed, clones share their output for up to a minute. */
static int reseed(const char *entropy, Error *error) {
    struct {
        int bits, size;
        char bytes[ENTROPY_MAX];
    } input = {.bits = ENTROPY_MIN * 4, .size = (int)strnlen(entropy, ENTROPY_MAX)};
    memcpy(input.bytes, entropy, (size_t)input.size);
    if (ioctl(random_fd, RNDADDENTROPY, &input) < 0 || ioctl(random_fd, RNDRESEEDCRNG) < 0)
        return error_errno(error, "cannot reseed the kernel");
    return 0;
}

static int write_files(const char *hostname, const char *machine_id, Error *error) {
    static const char *const formats[FILE_COUNT] = {
        [HOSTNAME] = "%s\n",
        [HOSTS] = "127.0.0.1 localhost\n::1 localhost ip6-localhost\n127.0.1.1 %s\n",
        [MACHINE_ID] = "%s\n"};
    for (int i = 0; i < FILE_COUNT; i++) {
        char text[256];
        snprintf(text, sizeof text, formats[i], i == MACHINE_ID ? machine_id : hostname);
        size_t length = strlen(text);
        if (pwrite(files[i], text, length, 0) < 0 ||
            (length < file_lengths[i] && ftruncate(files[i], (off_t)length) < 0))
            return error_errno(error, "cannot write /etc/%s", file_names[i]);
        file_lengths[i] = length;
    }
    return 0;
}

static int take_name(const json_t *request, Error *error) {
    const char *hostname = json_get_string(request, "hostname");
    const char *machine_id = json_get_string(request, "machine_id");
    if (!hostname && !machine_id)
        return 0;
    if (!hostname || !machine_id)
        return error_set(error, EINVAL, "a hostname and a machine id come together");
    if (sethostname(hostname, strlen(hostname)) < 0)
        return error_errno(error, "cannot set the host name");
    return write_files(hostname, machine_id, error);
}

/* What the request leaves out stays as it is. */
int identity_serve(UNUSED void *context, Stream *stream, json_t *request, Error *error) {
    const char *entropy = json_get_string(request, "entropy");
    int64_t now = json_get_integer(request, "time_ns");
    if (!entropy || strlen(entropy) < ENTROPY_MIN)
        return error_set(error, EINVAL, "an identity needs entropy");
    if (clock_settime(CLOCK_REALTIME, &(struct timespec){now / 1000000000, now % 1000000000}) < 0)
        return error_errno(error, "cannot set the time");
    TRY(reseed(entropy, error));
    TRY(take_name(request, error));
    if (json_object_get(request, "user"))
        account_set_default(json_get_string(request, "user"));
    if (json_object_get(request, "workdir"))
        spawn_set_workdir(json_get_string(request, "workdir"));
    if (json_object_get(request, "image_environment"))
        environment_set_image(json_object_get(request, "image_environment"));
    if (json_object_get(request, "environment"))
        environment_set_sandbox(json_object_get(request, "environment"));
    priority_set_spare(json_get_bool(request, "spare"));
    return stream_send_packed(stream, error, "{}");
}

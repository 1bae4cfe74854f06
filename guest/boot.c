#include "guest/boot.h"

#include "base/file.h"
#include "base/log.h"
#include "guest/disks.h"
#include "guest/files/request.h"
#include "guest/identity.h"
#include "guest/network.h"
#include "guest/priority.h"
#include "wire/guest.h"

#include <fcntl.h>
#include <linux/module.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#define INERT (MS_NOSUID | MS_NODEV | MS_NOEXEC)

typedef struct Mount {
    const char *source, *target, *type;
    unsigned long flags;
    const char *options;
} Mount;

static const char *const drives[GUEST_DRIVE_COUNT] = {"/dev/vda", "/dev/vdb", "/dev/vdc"};

static const Mount early_mounts[] = {
    {"devtmpfs", "/dev", "devtmpfs", MS_NOSUID, "mode=755"},
    {"proc", "/proc", "proc", INERT, NULL},
};

static const Mount system_mounts[] = {
    {"sysfs", "/sys", "sysfs", INERT, NULL},
    {"cgroup2", "/sys/fs/cgroup", "cgroup2", INERT, NULL},
    {"devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"},
    {"tmpfs", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777"},
};

static int mount_all(const Mount *mounts, size_t count, Error *error) {
    for (const Mount *entry = mounts; entry < mounts + count; entry++) {
        TRY(folder_make(entry->target, 0755, error));
        if (mount(entry->source, entry->target, entry->type, entry->flags, entry->options) < 0)
            return error_errno(error, "cannot mount %s on %s", entry->source, entry->target);
    }
    return 0;
}

/* It starts as a copy of the image's, where packages leave folders such as /run/postgresql. Being
 * in memory, it holds no stale socket or pid file when a stopped sandbox boots again. */
static int mount_run(Error *error) {
    static const Mount run = {"tmpfs", "/run", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=10%"};
    static const Mount locks = {"tmpfs", "/run/lock", "tmpfs", INERT, "mode=1777,size=4m"};
    AUTO_CLOSE int hidden = open(run.target, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE char *source = xasprintf("/proc/self/fd/%d/.", hidden);
    TRY(mount_all(&run, 1, error));
    Error cause;
    if (hidden >= 0 && tree_copy(source, run.target, &cause) < 0) {
        log_warning("/run starts empty: %s", cause.message);
        umount2(run.target, MNT_DETACH);
        TRY(mount_all(&run, 1, error));
    }
    TRY(tree_remove(locks.target, error));
    TRY(tree_remove(IDENTITY_FOLDER, error));
    return mount_all(&locks, 1, error);
}

bool guest_uses_vsock(void) {
    AUTO_FREE char *arguments = NULL;
    return file_read("/proc/cmdline", 8 * KIB, &arguments, NULL, NULL) == 0 &&
           strstr(arguments, "airlock.channel=vsock");
}

static int load_modules(const char *list_path, Error *error) {
    AUTO_FREE char *list = NULL;
    TRY(file_read(list_path, 4 * KIB, &list, NULL, error));
    for (char *rest = list, *name; (name = strtok_r(rest, "\n", &rest));) {
        AUTO_FREE char *path = xasprintf("/boot-modules/%s", name);
        AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
        /* ENODEV: it is for a CPU feature that this guest lacks. */
        if (fd < 0 ||
            (syscall(SYS_finit_module, fd, "", 0) < 0 && errno != EEXIST && errno != ENODEV))
            return error_errno(error, "cannot load the module %s", name);
    }
    return 0;
}

static int enter_root(Error *error) {
    const Mount layers[] = {
        {drives[GUEST_DRIVE_ROOT], "/lower", "erofs", MS_RDONLY, NULL},
        {drives[GUEST_DRIVE_SCRATCH], "/scratch", "ext4", MS_NOATIME, "noinit_itable,discard"},
    };
    const Mount root = {
        "overlay", "/root", "overlay", MS_NOATIME,
        "lowerdir=/lower,upperdir=/scratch/upper,workdir=/scratch/work,redirect_dir=on"};
    TRY(mount_all(layers, COUNT(layers), error));
    TRY(disks_prepare("/scratch", error));
    TRY(folder_make("/scratch/upper", 0755, error));
    TRY(folder_make("/scratch/work", 0755, error));
    TRY(mount_all(&root, 1, error));
    if (chdir("/root") < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
        return error_errno(error, "cannot enter the root image");
    return 0;
}

/* Its driver reports free pages, which the VMM gives back to the host. A guest does without if its
 * kernel cannot unpack modules. */
static void load_balloon(const char *modules) {
    AUTO_FREE char *path = xasprintf("%s/kernel/drivers/virtio/virtio_balloon.ko.xz", modules);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0)
        syscall(SYS_finit_module, fd, "", MODULE_INIT_COMPRESSED_FILE);
}

static int finish_system(Error *error) {
    static const char *const links[][2] = {{"/proc/self/fd", "/dev/fd"},
                                           {"/proc/self/fd/0", "/dev/stdin"},
                                           {"/proc/self/fd/1", "/dev/stdout"},
                                           {"/proc/self/fd/2", "/dev/stderr"}};
    TRY(mount_all(early_mounts, COUNT(early_mounts), error));
    TRY(mount_all(system_mounts, COUNT(system_mounts), error));
    TRY(mount_run(error));
    TRY(folder_make("/etc", 0755, error)); /* an image may hold a single program */
    struct utsname kernel;
    uname(&kernel);
    AUTO_FREE char *folder = xasprintf("/lib/modules/%s", kernel.release);
    TRY(mount_all(&(Mount){drives[GUEST_DRIVE_MODULES], folder, "erofs", MS_RDONLY, NULL}, 1,
                  error));
    if (guest_uses_vsock()) /* only Firecracker has one */
        load_balloon(folder);
    for (size_t i = 0; i < COUNT(links); i++)
        if (symlink(links[i][0], links[i][1]) < 0)
            return error_errno(error, "cannot make %s", links[i][1]);
    return 0;
}

/* The out-of-memory killer never takes PID 1, and the agent's code is in the initramfs, which is
 * never paged out. */
static int shield_agent(Error *error) {
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){65536, 1048576});
    return priority_init(error);
}

int guest_boot(Error *error) {
    umask(022);
    TRY(mount_all(early_mounts, COUNT(early_mounts), error));
    TRY(load_modules("/boot-modules/boot.list", error));
    if (guest_uses_vsock())
        TRY(load_modules("/boot-modules/vsock.list", error));
    TRY(tree_remove("/boot-modules", error));
    TRY(enter_root(error));
    TRY(finish_system(error));
    TRY(shield_agent(error));
    TRY(network_configure(error));
    return identity_prepare(error);
}

#include "cli/server/doctor.h"

#include "base/id.h"
#include "base/setting.h"
#include "base/task.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/until_signal.h"
#include "gateway/network/network.h"
#include "image/cache.h"
#include "jail/confine.h"
#include "node/room.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#define TRIAL_TIMEOUT_MS 30000

struct Doctor {
    json_t *checks;
    Vmm vmm;
    bool has_driver, can_jail, has_problem;
};

void doctor_report(Doctor *doctor, Verdict verdict, const char *subject, const char *format, ...) {
    static const char *const names[] = {"ok", "note", "problem"};
    va_list arguments;
    va_start(arguments, format);
    json_t *message = json_vsprintf(format, arguments);
    va_end(arguments);
    json_array_append_new(doctor->checks, json_pack("{ss ss so?}", "status", names[verdict],
                                                    "check", subject, "message", message));
    doctor->has_problem |= verdict == VERDICT_PROBLEM;
}

/* Reports `error` as a problem if `result` is a failure, and `good` otherwise. */
static bool report_result(Doctor *doctor, const char *subject, int result, const Error *error,
                          const char *good) {
    doctor_report(doctor, result < 0 ? VERDICT_PROBLEM : VERDICT_OK, subject, "%s",
                  result < 0 ? error->message : good);
    return result >= 0;
}

static void check_driver(Doctor *doctor) {
    Error error;
    const Vmm *vmm = &doctor->vmm;
    doctor->has_driver = vmm_choose(&doctor->vmm, &error) == 0;
    if (!doctor->has_driver) {
        doctor_report(doctor, VERDICT_PROBLEM, "driver", "%s", error.message);
        return;
    }
    doctor_report(doctor, VERDICT_OK, "driver", "%s %s with %s: %s", vmm->driver->name,
                  vmm->version, vmm->accelerator, vmm->why);
    if (!vmm_uses_kvm(vmm))
        doctor_report(
            doctor, VERDICT_NOTE, "isolation",
            "emulation is slow and no security boundary, so the jail is the boundary; for KVM, turn on "
            "(nested) virtualisation and give this user /dev/kvm");
}

/* Starts the VMM in a real jail, only to print its version. */
static int try_jail(const Vmm *vmm, uid_t uid, Error *error) {
    char cgroup[17];
    random_hex(cgroup, sizeof cgroup / 2);
    AUTO_CLOSE int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    JailSpec spec = {.argv = (const char *[]){vmm->program, "--version", NULL},
                     .mounts = vmm->mounts,
                     .mount_count = vmm->mount_count,
                     .output_fd = null,
                     .network_fd = JAIL_NETWORK_EMPTY,
                     .uid = uid,
                     .cgroup = cgroup,
                     .limits = {.memory_mib = 256, .cpus = 1, .tasks = 16}};
    CLEANUP(jail_free_at) Jail *jail = NULL;
    TRY(jail_start(&spec, &jail, error));
    const char *how = "hung";
    jail_wait(jail, deadline_in(TRIAL_TIMEOUT_MS), &how);
    return text_equal(how, "exited with status 0")
               ? 0
               : error_set(error, EIO, "in a jail, the VMM %s", how);
}

static void check_confinement(Doctor *doctor) {
    Error error;
    uid_t uid = 0;
    int result = jail_uid_take(&uid, &error);
    if (result == 0 && doctor->has_driver)
        result = try_jail(&doctor->vmm, uid, &error);
    report_result(doctor, "jail", result, &error,
                  "namespaces, a uid of its own and a system call filter");
    Network network;
    result = jail_check_device("/dev/net/tun", &error);
    if (result == 0)
        result = network_create(uid, &network, &error);
    if (report_result(doctor, "network", result, &error, "a namespace, a tap and its redirect"))
        network_close(&network);
    jail_uid_release(uid);

    const char *cgroups = jail_cgroup_kind();
    doctor_report(doctor, cgroups ? VERDICT_OK : VERDICT_NOTE, "limits", "%s",
                  cgroups ? cgroups
                          : "no cgroup can be written, so only rlimits hold; run as root, or under "
                            "`systemd-run --user --scope -p Delegate=yes`");
    if (!confine_has_landlock())
        doctor_report(doctor, VERDICT_NOTE, "control",
                      "this kernel has no Landlock, so control can write outside the data folder");
}

static void check_images(Doctor *doctor) {
    Error error;
    Image image;
    bool built = image_get(NULL, IMAGE_FIND, &image, NULL) == 0 &&
                 image_get(template_default(), IMAGE_FIND, &image, NULL) == 0;
    doctor_report(doctor, built ? VERDICT_OK : VERDICT_NOTE, "template", "%s",
                  built ? image.digest
                        : "not built yet; `airlock prepare` or the first start does that");
    report_result(doctor, "tools", image_check_tools(&error), &error,
                  "all that building templates needs");
}

static void check_data_folder(Doctor *doctor) {
    AUTO_FREE char *folder = setting_data_dir();
    AUTO_FREE char *copy = xstrdup(folder);
    char *existing = copy;
    while (access(existing, F_OK) < 0 && errno == ENOENT)
        existing = dirname(existing);
    bool writable = access(existing, W_OK | X_OK) == 0;
    doctor_report(doctor, writable ? VERDICT_OK : VERDICT_PROBLEM, "data", "%s%s", folder,
                  writable ? "" : " cannot be written; pass another --data-dir");
    Error error;
    int64_t reserve_mib;
    int result = room_disk_reserve(&reserve_mib, &error);
    if (result == 0)
        result = room_check(existing, reserve_mib, &template_default()->shape, &error);
    report_result(doctor, "room", result, &error, "memory and disk for a sandbox");
}

static int examine(void *argument, UNUSED Error *error) {
    Doctor *doctor = argument;
    check_driver(doctor);
    doctor_check_firecracker(doctor, doctor->has_driver ? &doctor->vmm : NULL);
    if (doctor->can_jail)
        check_confinement(doctor);
    check_images(doctor);
    check_data_folder(doctor);
    return 0;
}

static int run_doctor(Invocation *invocation, Error *error) {
    json_auto_t *checks = json_array();
    Doctor doctor = {.checks = checks};
    const char *who = geteuid() == 0 ? "root" : "an ordinary user, with subordinate uids";
    doctor.can_jail = report_result(&doctor, "user", jail_init(error), error, who);
    TRY(run_until_signal(examine, &doctor, error));
    json_auto_t *report = json_pack("{sb ss? ss? sO}", "ok", !doctor.has_problem, "driver",
                                    doctor.has_driver ? doctor.vmm.driver->name : NULL,
                                    "accelerator", doctor.vmm.accelerator, "checks", checks);
    vmm_done(&doctor.vmm);
    if (invocation->json)
        print_json(report);
    else
        print_table(checks,
                    (const Column[]){
                        {"STATUS", "status"}, {"CHECK", "check"}, {"FINDING", "message"}, {0}});
    return doctor.has_problem;
}

const Command doctor_command = {
    .name = "doctor",
    .summary = "Check that this host can run sandboxes, and say how to mend it",
    .description =
        "Says which driver the server would choose, and why. Starts no guest. Exits with 1\n"
        "if it finds a problem.",
    .examples = "airlock doctor\nAIRLOCK_ACCELERATOR=kvm airlock doctor --json",
    .flags = COMMAND_JSON | COMMAND_DATA_DIR,
    .run = run_doctor,
};

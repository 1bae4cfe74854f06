#include "node/base.h"

#include "base/asset.h"
#include "base/encoding.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "node/errand.h"
#include "snapshot/snapshot.h"

#include <stdlib.h>
#include <unistd.h>

#define SETTLE_MS 500
#define TRUST_SCRIPT "image/trust-ca.sh"
/* Reads what a first command needs into the memory that all clones share. */
#define PRELOAD "bash -lc true; sudo -n true; ls / | cat; true"

static const char *asset_text(const char *name) {
    const Asset *asset = asset_find(name);
    return asset ? asset->data : "";
}

static Digest make_key(const Host *host, const Base *base) {
    static Digest agent;
    if (!agent.hex[0])
        agent = sha256(asset_find("agent")->data, asset_find("agent")->length);
    const Shape *shape = &base->origin.shape;
    const VmRates *rates = &host->vmm.rates;
    json_auto_t *parts =
        json_pack("[O s s s? iii III sss s]", host->platform, base->image.digest, agent.hex,
                  host->ca, shape->vcpu, shape->memory_mib, shape->disk_mib, rates->disk_bytes,
                  rates->disk_operations, rates->network_bytes, asset_text(TRUST_SCRIPT),
                  asset_text("image/boot-files.sh"), PRELOAD, base->template->warm_up);
    AUTO_FREE char *text = json_print(parts);
    return sha256_text(text);
}

char *base_folder(const Host *host, const Template *template, const Shape *shape) {
    return xasprintf("%s/snapshots/%s-%d-%d-%d", host->folder, template->name, shape->vcpu,
                     shape->memory_mib, shape->disk_mib);
}

int base_boot(const Host *host, const Base *base, const char *folder, Slot **ret, Error *error) {
    Origin origin = {
        .image = &base->image, .shape = base->origin.shape, .snapshot = folder, .boot = true};
    AUTO_SLOT Slot *slot = NULL;
    TRY(folder_make(folder, 0700, error));
    TRY(image_make_boot_files(&host->kernel, origin.shape.disk_mib, folder, error));
    TRY(slot_prepare(host, &origin, &slot, error));
    TRY(slot_start(slot, error));
    TRY(errand_identify(slot, base->template, NULL, NULL, error));
    *ret = TAKE(slot);
    return 0;
}

static int run_step(Slot *slot, const char *what, const char *user, const char *script,
                    const char *input, Error *error) {
    int result = script ? errand_run(slot, user, script, input, error) : 0;
    return result < 0 ? error_wrap(error, result, "%s", what) : 0;
}

static int build(const Host *host, const Base *base, Error *error) {
    const Template *template = base->template;
    const char *folder = base->origin.snapshot;
    AUTO_SLOT Slot *slot = NULL;
    TRY(base_boot(host, base, folder, &slot, error));
    /* The first time was set for when the request was sent, a whole boot ago. */
    TRY(errand_identify(slot, template, NULL, NULL, error));
    if (host->ca)
        TRY(run_step(slot, "trusting the CA", "root", asset_text(TRUST_SCRIPT), host->ca, error));
    TRY(run_step(slot, "the start script", "root", template_file(template, "start.sh"), NULL,
                 error));
    TRY(run_step(slot, "the warm-up", template->user, template->warm_up, NULL, error));
    TRY(run_step(slot, "preloading", template->user, PRELOAD, NULL, error));
    /* Otherwise every clone would write the same dirty pages. */
    TRY(run_step(slot, "syncing", "root", "sync", NULL, error));
    /* A last round trip, so that no frame is under way. */
    TRY(errand_identify(slot, template, NULL, NULL, error));
    /* What the kernel still has to tidy up, every clone would otherwise do as it wakes. */
    task_sleep(SETTLE_MS);
    TRY(vm_pause(slot->vm, error));
    AUTO_FREE char *initramfs = xasprintf("%s/initramfs", folder);
    unlink(initramfs);
    return snapshot_save_base(slot->vm, folder, host->platform, base->key, error);
}

int base_open(const Host *host, const Template *template, const Shape *shape, Base **ret,
              Error *error) {
    CLEANUP(base_free_at) Base *base = NEW(Base);
    char *folder = base_folder(host, template, shape);
    base->template = template;
    base->origin = (Origin){.image = &base->image, .shape = *shape, .snapshot = folder};
    TRY(image_get(template, IMAGE_BUILD, &base->image, error));
    TEXT_COPY(base->key, make_key(host, base).hex);

    json_auto_t *manifest = NULL;
    if (snapshot_open(folder, host->platform, &manifest, NULL) < 0 ||
        !text_equal(json_get_string(manifest, "key"), base->key)) {
        log_info("booting the template \"%s\" once, with %d vCPU and %d MiB, for its snapshot",
                 template->name, shape->vcpu, shape->memory_mib);
        host_remove(folder);
        int result = build(host, base, error);
        if (result < 0) {
            host_remove(folder);
            return error_wrap(error, result, "cannot boot the template \"%s\"", template->name);
        }
    }
    *ret = TAKE(base);
    return 0;
}

void base_free(Base *base) {
    if (base)
        free((char *)base->origin.snapshot);
    free(base);
}

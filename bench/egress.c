/* A real gateway in its jail and namespace, driven from inside that namespace instead of by a
 * guest. Each proxy gets one core, and client and server share the others. Where those cannot keep
 * a proxy busy, rates by the clock come out alike, so there are also rates by the proxy's own CPU
 * time. */
#include "wire/egress.h"
#include "base/file.h"
#include "base/id.h"
#include "base/log.h"
#include "base/text.h"
#include "bench/bench.h"
#include "bench/egress_rivals.h"
#include "gateway/dns/names.h"
#include "gateway/network/network.h"
#include "jail/jail.h"
#include "node/egress/gateway.h"
#include "policy/plan.h"
#include "secrets/issuer.h"

#include <openssl/pem.h>
#include <string.h>
#include <sys/mman.h>

#define ROUNDS 5
#define ROUND_MS 1000
#define CONNECTIONS 32
#define SAMPLE_MS 20

typedef struct Stage {
    Bench *bench;
    cpu_set_t proxy_cpu, load_cpus;
    Issuer *issuer;
    Origin origin;
    Network network;
    int names_fd;
    uid_t uid;
    struct in_addr address; /* that stands for LOAD_HOST */
    Gateway *gateway;
    Rival haproxy, nginx, mitmproxy;
    double peak_mib;
} Stage;

typedef struct Rates {
    double by_clock, by_cpu;
} Rates;

DEFINE_CLEANUP(BIO, BIO_free)
DEFINE_CLEANUP(EVP_PKEY, EVP_PKEY_free)

static void stage_done(Stage *stage) {
    rival_stop(&stage->haproxy);
    rival_stop(&stage->nginx);
    rival_stop(&stage->mitmproxy);
    gateway_free_at(&stage->gateway);
    gateways_done();
    origin_stop(&stage->origin);
    network_close(&stage->network);
    close_at(&stage->names_fd);
    issuer_free_at(&stage->issuer);
    if (stage->uid)
        jail_uid_release(stage->uid);
}

static void divide_cpus(Stage *stage) {
    sched_getaffinity(0, sizeof stage->load_cpus, &stage->load_cpus);
    int last = CPU_SETSIZE - 1;
    while (last > 0 && !CPU_ISSET(last, &stage->load_cpus))
        last--;
    CPU_SET(last, &stage->proxy_cpu);
    if (CPU_COUNT(&stage->load_cpus) > 1)
        CPU_CLR(last, &stage->load_cpus);
}

static char *key_to_pem(const EVP_PKEY *key, bool is_private) {
    CLEANUP(BIO_free_at) BIO *pem = BIO_new(BIO_s_mem());
    if (is_private)
        PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL);
    else
        PEM_write_bio_PUBKEY(pem, key);
    char *text;
    size_t length = BIO_get_mem_data(pem, &text);
    return xstrndup(text, length);
}

static int start_origin(Stage *stage, Error *error) {
    AUTO_FREE char *ca = NULL, *ca_key = NULL, *certificate = NULL;
    TRY(issuer_generate(&ca, &ca_key, error));
    TRY(issuer_load(ca, ca_key, &stage->issuer, error));
    CLEANUP(EVP_PKEY_free_at) EVP_PKEY *key = EVP_EC_gen("P-256");
    AUTO_FREE char *public_key = key_to_pem(key, false), *private_key = key_to_pem(key, true);
    TRY(issuer_sign(stage->issuer, LOAD_HOST, public_key, &certificate, error));

    AUTO_FREE char *identity = xasprintf("%s%s", certificate, private_key);
    AUTO_FREE char *identity_path = xasprintf("%s/identity.pem", bench_folder(stage->bench));
    AUTO_FREE char *ca_path = xasprintf("%s/ca.pem", bench_folder(stage->bench));
    TRY(file_replace(identity_path, identity, strlen(identity), 0600, error));
    TRY(file_replace(ca_path, ca, strlen(ca), 0600, error));
    setenv("AIRLOCK_EGRESS_EXTRA_CA", ca_path, true);
    unsetenv("AIRLOCK_EGRESS_PROXY");
    int result = gateways_init(error);
    unsetenv("AIRLOCK_EGRESS_EXTRA_CA");
    TRY(result);
    return origin_start(&stage->origin, identity_path, &stage->load_cpus, error);
}

static int play_control(void *context, Stream *stream, json_t *request, Error *error) {
    const Stage *stage = context;
    const char *op = json_get_string(request, "op");
    if (text_equal(op, EGRESS_OP_CREDENTIAL))
        return stream_send_packed(stream, error, "{ss s[s] si}", "value", "Bearer " LOAD_TOKEN,
                                  "masks", LOAD_TOKEN, "ttl_ms", 60000);
    if (!text_equal(op, EGRESS_OP_CERTIFICATE))
        return stream_send_packed(stream, error, "{}");
    AUTO_FREE char *certificate = NULL;
    TRY(issuer_sign(stage->issuer, LOAD_HOST, json_get_string(request, "public_key"), &certificate,
                    error));
    return stream_send_packed(stream, error, "{ss sI}", "certificate", certificate, "expires_at",
                              clock_unix_ms() + LEAF_LIFETIME_MS);
}

static int start_gateway(Stage *stage, Error *error) {
    json_auto_t *document = json_pack(
        "{s{s[{ss s[ii]}]} ss s[{ss so}]}", "egress", "allow", "host", LOAD_HOST, "ports",
        stage->origin.raw_port, stage->origin.tls_port, "tls_interception", "on", "credentials",
        "secret", "token", "host", json_sprintf(LOAD_HOST ":%u", stage->origin.tls_port));
    json_auto_t *plan = NULL;
    TRY(plan_for_document(document, "127.0.0.0/8", &plan, error));
    TRY(jail_uid_take(&stage->uid, error));
    TRY(network_create(stage->uid, &stage->network, error));
    stage->names_fd = memfd_create("names", MFD_CLOEXEC);
    Names *names = names_open(stage->names_fd, 1);
    stage->address = names_assign(names, LOAD_HOST);
    names_free(names);

    Id cgroup = id_new("bench_");
    GatewaySpec spec = {.label = "the gateway",
                        .cgroup = cgroup.text,
                        .uid = stage->uid,
                        .namespace_fd = stage->network.namespace_fd,
                        .listener = stage->network.listener,
                        .dns_fd = stage->network.dns_fd,
                        .names_fd = stage->names_fd,
                        .handler = play_control,
                        .context = stage};
    return gateway_start(&spec, plan, &stage->gateway, error);
}

/* Without a rival, it is for the gateway. */
static Load load_for(const Stage *stage, const Rival *rival, LoadKind kind) {
    bool is_raw = kind == LOAD_RAW_BULK;
    Load load = {.kind = kind,
                 .namespace_fd = stage->network.namespace_fd,
                 .origin_port = is_raw ? stage->origin.raw_port : stage->origin.tls_port,
                 .connections = kind == LOAD_REQUESTS ? CONNECTIONS : 1,
                 .milliseconds = ROUND_MS,
                 .cpus = &stage->load_cpus,
                 .proxy = rival ? rival->pid : gateway_pid(stage->gateway)};
    load.target = (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(load.origin_port), .sin_addr = stage->address};
    if (rival) {
        load.namespace_fd = -1;
        load.target.sin_port = htons(is_raw ? rival->raw_port : rival->tls_port);
        load.target.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    }
    sched_setaffinity(load.proxy, sizeof stage->proxy_cpu, &stage->proxy_cpu);
    return load;
}

static void sample_memory(void *argument) {
    Stage *stage = argument;
    do {
        double now = process_private_mib(gateway_pid(stage->gateway));
        stage->peak_mib = now > stage->peak_mib ? now : stage->peak_mib;
    } while (task_sleep(SAMPLE_MS) == 0);
}

static void report_memory(const Stage *stage, const char *name, double mib, double target) {
    bench_report(stage->bench, &(Figure){name, "MiB", mib, 0, GOAL_VALUE_AT_MOST, target});
}

static int measure_memory(Stage *stage, Error *error) {
    pid_t pid = gateway_pid(stage->gateway);
    report_memory(stage, "idle_memory", process_private_mib(pid), 3);
    Load first = load_for(stage, NULL, LOAD_REQUESTS);
    first.connections = 1;
    first.milliseconds = 0;
    TRY(load_run(&first, error));
    TRY(task_sleep(100));
    double idle = process_private_mib(pid);
    report_memory(stage, "idle_memory_after_tls", idle, 3);

    AUTO_TASK UNUSED Task *sampler = task_start(sample_memory, stage);
    for (LoadKind kind = LOAD_RAW_BULK; kind <= LOAD_TLS_BULK; kind++) {
        Load load = load_for(stage, NULL, kind);
        stage->peak_mib = idle;
        TRY(load_run(&load, error));
        report_memory(stage, kind == LOAD_RAW_BULK ? "spliced_growth" : "intercepted_growth",
                      stage->peak_mib - idle, 2);
    }
    return 0;
}

/* The proxies take turns, so that a busy moment hits all alike. Gives the medians. */
static int race(const Stage *stage, LoadKind kind, const Rival *const *proxies, size_t count,
                Rates *ret, Error *error) {
    size_t rounds = bench_count(stage->bench, ROUNDS);
    AUTO_FREE double *by_clock = xcalloc(count * rounds, sizeof(double));
    AUTO_FREE double *by_cpu = xcalloc(count * rounds, sizeof(double));
    for (size_t round = 0; round < rounds; round++) {
        for (size_t i = 0; i < count; i++) {
            Load load = load_for(stage, proxies[i], kind);
            TRY(task_sleep(50));
            TRY(load_run(&load, error));
            by_clock[i * rounds + round] = load.units / load.seconds;
            by_cpu[i * rounds + round] = load.units / load.proxy_cpu_seconds;
        }
    }
    for (size_t i = 0; i < count; i++)
        ret[i] = (Rates){percentile(by_clock + i * rounds, rounds, 50),
                         percentile(by_cpu + i * rounds, rounds, 50)};
    return 0;
}

static void report_rates(const Stage *stage, const char *name, const char *unit, Rates ours,
                         Rates theirs, double target) {
    Goal goal = target > 0 ? GOAL_RATIO_AT_LEAST : GOAL_NONE;
    AUTO_FREE char *cpu_name = xasprintf("%s_per_cpu", name);
    bench_report(stage->bench, &(Figure){name, unit, ours.by_clock, theirs.by_clock, goal, target});
    bench_report(stage->bench, &(Figure){cpu_name, unit, ours.by_cpu, theirs.by_cpu, goal, target});
}

static int measure_speed(Stage *stage, Error *error) {
    RivalSetup setup = {bench_folder(stage->bench), &stage->origin};
    int result = haproxy_start(&setup, &stage->haproxy, error);
    if (result < 0)
        return error_wrap(error, result, "the baseline needs the haproxy package");
    const Rival *proxies[4] = {NULL, &stage->haproxy};
    const char *names[4] = {NULL, "requests"};
    size_t count = 2;
    Rates rates[4];
    TRY(race(stage, LOAD_RAW_BULK, proxies, count, rates, error));
    report_rates(stage, "spliced", "MB/s", rates[0], rates[1], 0.9);

    Error missing;
    if (nginx_start(&setup, &stage->nginx, &missing) < 0) {
        log_warning("leaving nginx out: %s", missing.message);
    } else {
        names[count] = "requests_beside_nginx";
        proxies[count++] = &stage->nginx;
    }
    if (mitmproxy_start(&setup, &stage->mitmproxy, &missing) < 0) {
        log_warning("leaving mitmproxy out: %s", missing.message);
    } else {
        names[count] = "requests_beside_mitmproxy";
        proxies[count++] = &stage->mitmproxy;
    }
    TRY(race(stage, LOAD_REQUESTS, proxies, count, rates, error));
    for (size_t i = 1; i < count; i++)
        report_rates(stage, names[i], "1/s", rates[0], rates[i],
                     proxies[i] == &stage->haproxy ? 0.9 : 0);
    return 0;
}

int bench_egress(Bench *bench, Error *error) {
    CLEANUP(stage_done) Stage stage = {.bench = bench, .network = {-1, -1, -1}, .names_fd = -1};
    divide_cpus(&stage);
    TRY(start_origin(&stage, error));
    TRY(start_gateway(&stage, error));
    TRY(measure_memory(&stage, error));
    return measure_speed(&stage, error);
}

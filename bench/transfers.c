#include "bench/transfers.h"

#include "bench/processes.h"
#include "cli/client/client.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

typedef struct Tally {
    int64_t bytes;
    char tail[512];
} Tally;

static int count_bytes(void *context, const void *bytes, size_t length, UNUSED Error *error) {
    Tally *tally = context;
    size_t fresh = length < sizeof tally->tail ? length : sizeof tally->tail;
    memmove(tally->tail, tally->tail + fresh, sizeof tally->tail - fresh);
    memcpy(tally->tail + sizeof tally->tail - fresh, (const char *)bytes + length - fresh, fresh);
    tally->bytes += (int64_t)length;
    return 0;
}

json_t *transfer_producer(int64_t bytes) {
    return json_pack("[sssoss]", "dd", "if=/dev/zero", "bs=128K",
                     json_sprintf("count=%" PRId64, bytes), "iflag=count_bytes", "status=none");
}

int transfer_output(BenchServer *server, const char *sandbox, int64_t bytes, Error *error) {
    static const char whole[] = "\"output_truncated\":false";
    AUTO_FREE char *path = xasprintf("%s/commands", sandbox);
    json_auto_t *body = json_pack("{so}", "command", transfer_producer(bytes));
    Tally tally = {0};
    TRY(client_send(server->client,
                    &(ClientRequest){.method = "POST",
                                     .path = path,
                                     .headers = (const char *[]){"Accept: text/event-stream", NULL},
                                     .json = body,
                                     .sink = count_bytes,
                                     .context = &tally},
                    NULL, error));
    if (tally.bytes < bytes / 3 * 4 || !memmem(tally.tail, sizeof tally.tail, whole, strlen(whole)))
        return error_set(error, EIO, "the output did not arrive whole");
    return 0;
}

static ssize_t produce(void *context, void *bytes, size_t size, UNUSED Error *error) {
    int64_t *left = context;
    size_t length = *left < (int64_t)size ? (size_t)*left : size;
    memset(bytes, 'x', length);
    *left -= (int64_t)length;
    return (ssize_t)length;
}

int transfer_upload(BenchServer *server, const char *sandbox, int64_t bytes, Error *error) {
    AUTO_FREE char *path = xasprintf("%s/files?path=" TRANSFER_FILE, sandbox);
    int64_t left = bytes;
    ClientRequest request = {
        .method = "PUT", .path = path, .source = produce, .source_length = bytes, .context = &left};
    TRY(client_send(server->client, &request, NULL, error));
    return left == 0 ? 0 : error_set(error, EIO, "the file was not sent whole");
}

int transfer_download(BenchServer *server, const char *sandbox, int64_t bytes, Error *error) {
    AUTO_FREE char *path = xasprintf("%s/files?path=" TRANSFER_FILE, sandbox);
    Tally tally = {0};
    ClientRequest request = {.method = "GET", .path = path, .sink = count_bytes, .context = &tally};
    TRY(client_send(server->client, &request, NULL, error));
    return tally.bytes == bytes ? 0 : error_set(error, EIO, "the file did not arrive whole");
}

static int64_t all_cpu_ns(const BenchServer *server) {
    pid_t pids[16] = {getpid(), server->control, server->node};
    size_t count = 3 + children_matching(server->node, VMM_WORD, pids + 3, COUNT(pids) - 3);
    int64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += process_cpu_ns(pids[i]);
    return total;
}

int transfer_time(TransferFunction *function, BenchServer *server, const char *sandbox,
                  int64_t bytes, TransferPace *ret, Error *error) {
    int64_t cpu_before = all_cpu_ns(server), start = clock_monotonic_ns();
    TRY(function(server, sandbox, bytes, error));
    double ms = milliseconds_since(start);
    ret->rate = transfer_rate_since(bytes, start);
    ret->cores = (double)(all_cpu_ns(server) - cpu_before) / 1e6 / ms;
    return 0;
}

static int compare_ratios(const void *a, const void *b) {
    const TransferPace *one = a, *other = b;
    double difference = one->rate / one->raw - other->rate / other->raw;
    return (difference > 0) - (difference < 0);
}

TransferPace transfer_report(Bench *bench, const char *name, TransferPace *rounds, size_t count) {
    qsort(rounds, count, sizeof *rounds, compare_ratios);
    TransferPace median = rounds[(count - 1) / 2];
    bench_report(bench, &(Figure){name, "MB/s", median.rate, median.raw, GOAL_RATIO_AT_LEAST, 0.7});
    return median;
}

void transfer_report_cores(Bench *bench, const char *name, double cores) {
    AUTO_FREE char *full_name = xasprintf("%s_cores", name);
    bench_report(bench, &(Figure){full_name, "cores", cores, get_nprocs(), GOAL_NONE, 0});
}

int transfer_in_guest(BenchServer *server, const char *sandbox, json_t *argv, int64_t bytes,
                      double *ret_rate, Error *error) {
    int64_t start = clock_monotonic_ns();
    TRY(bench_run(server, sandbox, argv, NULL, error));
    *ret_rate = transfer_rate_since(bytes, start);
    return 0;
}

void transfer_report_ceiling(Bench *bench, const char *name, double in_guest, double raw) {
    bench_report(bench, &(Figure){name, "MB/s", 1 / (1 / in_guest + 1 / raw), raw, GOAL_NONE, 0});
}

double transfer_rate_since(int64_t bytes, int64_t monotonic_ns) {
    return (double)bytes / 1e3 / milliseconds_since(monotonic_ns);
}

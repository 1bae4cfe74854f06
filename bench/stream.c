/* A program's output as server-sent events, beside the raw channel. */
#include "bench/bench.h"
#include "cli/client/client.h"

#include <string.h>

#define OUTPUT_MIB 256

typedef struct Tally {
    size_t bytes;
    char tail[512];
} Tally;

static int count_bytes(void *context, const void *bytes, size_t length, UNUSED Error *error) {
    Tally *tally = context;
    size_t fresh = length < sizeof tally->tail ? length : sizeof tally->tail;
    memmove(tally->tail, tally->tail + fresh, sizeof tally->tail - fresh);
    memcpy(tally->tail + sizeof tally->tail - fresh, (const char *)bytes + length - fresh, fresh);
    tally->bytes += length;
    return 0;
}

static json_t *producer(void) {
    return json_pack("[sssos]", "dd", "if=/dev/zero", "bs=128K",
                     json_sprintf("count=%d", OUTPUT_MIB * 8), "status=none");
}

static double rate_since(int64_t start) {
    return (double)(OUTPUT_MIB * MIB) / 1e3 / milliseconds_since(start);
}

static int time_stream(BenchServer *server, const char *sandbox, double *ret_rate, Error *error) {
    static const char whole[] = "\"output_truncated\":false";
    AUTO_FREE char *path = xasprintf("%s/commands", sandbox);
    json_auto_t *body = json_pack("{so}", "command", producer());
    Tally tally = {0};
    int64_t start = clock_monotonic_ns();
    TRY(client_send(server->client,
                    &(ClientRequest){.method = "POST",
                                     .path = path,
                                     .headers = (const char *[]){"Accept: text/event-stream", NULL},
                                     .json = body,
                                     .sink = count_bytes,
                                     .context = &tally},
                    NULL, error));
    *ret_rate = rate_since(start);
    if (tally.bytes < OUTPUT_MIB * MIB / 3 * 4 ||
        !memmem(tally.tail, sizeof tally.tail, whole, strlen(whole)))
        return error_set(error, EIO, "the output did not arrive whole");
    return 0;
}

/* What the guest can do at best: the same program, into a pipe that another only empties. */
static int time_pipe(BenchServer *server, const char *sandbox, double *ret_rate, Error *error) {
    json_t *argv =
        json_pack("[sss]", "sh", "-c", "\"$0\" \"$@\" | dd of=/dev/null bs=128K status=none");
    json_auto_t *writer = producer();
    json_array_extend(argv, writer);
    int64_t start = clock_monotonic_ns();
    TRY(bench_run(server, sandbox, argv, NULL, error));
    *ret_rate = rate_since(start);
    return 0;
}

int bench_stream(Bench *bench, Error *error) {
    size_t count = bench_count(bench, 10);
    AUTO_FREE double *rates = xcalloc(count, sizeof *rates);
    AUTO_FREE double *pipes = xcalloc(count, sizeof *pipes);
    double raw = 0;
    TRY(bench_raw_channel(bench, &raw, NULL, error));
    CLEANUP(bench_server_stop) BenchServer server = {0};
    AUTO_FREE char *sandbox = NULL;
    TRY(bench_server_start(bench, (const char *[]){"AIRLOCK_SLOTS=0", "AIRLOCK_POOL_SIZE=0", NULL},
                           &server, error));
    TRY(bench_sandbox(&server, &sandbox, error));
    for (size_t i = 0; i < count; i++) {
        TRY(time_pipe(&server, sandbox, &pipes[i], error));
        TRY(time_stream(&server, sandbox, &rates[i], error));
    }
    /* As for times, p90 is the figure that nine in ten runs beat. */
    bench_report(bench, &(Figure){"stream_p50", "MB/s", percentile(rates, count, 50), raw,
                                  GOAL_RATIO_AT_LEAST, 0.7});
    bench_report(bench,
                 &(Figure){"stream_p90", "MB/s", percentile(rates, count, 10), raw, GOAL_NONE, 0});
    bench_report(bench,
                 &(Figure){"stream_p99", "MB/s", percentile(rates, count, 1), raw, GOAL_NONE, 0});
    bench_report(bench, &(Figure){"pipe_in_guest_p50", "MB/s", percentile(pipes, count, 50), raw,
                                  GOAL_NONE, 0});
    return 0;
}

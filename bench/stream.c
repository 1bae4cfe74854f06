/* A program's output as server-sent events, beside the raw channel. */
#include "bench/transfers.h"

#define OUTPUT_BYTES ((int64_t)(256 * MIB))

/* What the guest can do at best: the same program, into a pipe that another only empties. */
static int time_pipe(BenchServer *server, const char *sandbox, double *ret_rate, Error *error) {
    json_t *argv =
        json_pack("[sss]", "sh", "-c", "\"$0\" \"$@\" | dd of=/dev/null bs=128K status=none");
    json_auto_t *writer = transfer_producer(OUTPUT_BYTES);
    json_array_extend(argv, writer);
    return transfer_in_guest(server, sandbox, argv, OUTPUT_BYTES, ret_rate, error);
}

int bench_stream(Bench *bench, Error *error) {
    size_t count = bench_count(bench, 10);
    AUTO_FREE TransferPace *rounds = xcalloc(count, sizeof *rounds);
    AUTO_FREE double *rates = xcalloc(count, sizeof *rates);
    AUTO_FREE double *pipes = xcalloc(count, sizeof *pipes);
    AUTO_RAW_CHANNEL channel = {0};
    TRY(raw_channel_open(bench, &channel, error));
    CLEANUP(bench_server_stop) BenchServer server = {0};
    AUTO_FREE char *sandbox = NULL;
    TRY(bench_server_start(bench, (const char *[]){"AIRLOCK_SLOTS=0", "AIRLOCK_POOL_SIZE=0", NULL},
                           &server, error));
    TRY(bench_sandbox(&server, &sandbox, error));
    for (size_t i = 0; i < count; i++) {
        TRY(time_pipe(&server, sandbox, &pipes[i], error));
        TRY(raw_channel_time(&channel, true, &rounds[i].raw, error));
        TRY(transfer_time(transfer_output, &server, sandbox, OUTPUT_BYTES, &rounds[i], error));
        rates[i] = rounds[i].rate;
    }
    TransferPace median = transfer_report(bench, "stream_p50", rounds, count);
    double raw = median.raw;
    /* As for times, p90 is the figure that nine in ten runs beat. */
    bench_report(bench,
                 &(Figure){"stream_p90", "MB/s", percentile(rates, count, 10), raw, GOAL_NONE, 0});
    bench_report(bench,
                 &(Figure){"stream_p99", "MB/s", percentile(rates, count, 1), raw, GOAL_NONE, 0});
    double pipe = percentile(pipes, count, 50);
    bench_report(bench, &(Figure){"pipe_in_guest_p50", "MB/s", pipe, raw, GOAL_NONE, 0});
    transfer_report_ceiling(bench, "pipe_then_channel", pipe, raw);
    transfer_report_cores(bench, "stream", median.cores);
    return 0;
}

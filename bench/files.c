/* One large file each way through the API, beside the raw channel. --count is its size in MB. */
#include "base/task.h"
#include "bench/transfers.h"
#include "cli/client/client.h"

#define MEMORY_SAMPLE_MS 250
#define STALL_ROUNDS 3
#define COMMANDS_PER_ROUND 10

typedef struct Run {
    BenchServer server;
    RawChannel *channel;
    char *sandbox; /* its route */
    int64_t size;
    double most_memory;
    bool stalled;
} Run;

static void sample_memory(void *argument) {
    Run *run = argument;
    while (task_sleep(MEMORY_SAMPLE_MS) == 0) {
        double now = bench_server_mib(&run->server);
        run->most_memory = now > run->most_memory ? now : run->most_memory;
    }
}

static int time_commands(Run *run, double samples[COMMANDS_PER_ROUND], Error *error) {
    AUTO_FREE char *route = xasprintf("%s/exec", run->sandbox);
    json_auto_t *body = json_pack("{s:[s]}", "command", "true");
    for (size_t i = 0; i < COMMANDS_PER_ROUND; i++) {
        int64_t start = clock_monotonic_ns();
        TRY(client_call(run->server.client, "POST", route, body, NULL, error));
        samples[i] = milliseconds_since(start);
    }
    return 0;
}

static int stall(void *context, UNUSED const void *bytes, UNUSED size_t length, Error *error) {
    ((Run *)context)->stalled = true;
    condition_wait(&(Condition){0}, FOREVER);
    return error_set(error, ECANCELED, "the download was abandoned");
}

static void download_and_stall(void *argument) {
    Run *run = argument;
    AUTO_FREE char *route = xasprintf("%s/files?path=/dev/zero", run->sandbox);
    ClientRequest request = {.method = "GET", .path = route, .sink = stall, .context = run};
    client_send(run->server.client, &request, NULL, NULL);
}

/* The two take turns, so that the host's other load falls on both. */
static int measure_stall(Bench *bench, Run *run, Error *error) {
    double alone[STALL_ROUNDS * COMMANDS_PER_ROUND], beside[COUNT(alone)];
    TRY(time_commands(run, alone, error)); /* warms up */
    for (size_t at = 0; at < COUNT(alone); at += COMMANDS_PER_ROUND) {
        task_sleep(1000);
        TRY(time_commands(run, alone + at, error));
        run->stalled = false;
        AUTO_TASK Task *download = task_start(download_and_stall, run);
        task_sleep(1000); /* until every buffer on the way is full */
        if (!run->stalled)
            return error_set(error, EIO, "the download that was to stall did not begin");
        TRY(time_commands(run, beside + at, error));
    }
    bench_report(bench, &(Figure){"command_beside_stalled_download", "ms",
                                  percentile(beside, COUNT(beside), 50),
                                  percentile(alone, COUNT(alone), 50), GOAL_RATIO_AT_MOST, 1.5});
    return 0;
}

/* The disk's share, with direct I/O as the agent uses. The write is to a new file, as an upload's.
 */
static int measure_disk(Bench *bench, Run *run, double raw_down, double raw_up, Error *error) {
    json_t *reader =
        json_pack("[sssss]", "dd", "if=" TRANSFER_FILE, "of=/dev/null", "bs=1M", "iflag=direct");
    double reads, writes;
    TRY(transfer_in_guest(&run->server, run->sandbox, reader, run->size, &reads, error));
    TRY(bench_run(&run->server, run->sandbox, json_pack("[ss]", "rm", TRANSFER_FILE), NULL, error));
    json_t *writer = transfer_producer(run->size);
    json_auto_t *target = json_pack("[sss]", "of=" TRANSFER_FILE, "bs=1M", "oflag=direct");
    json_array_extend(writer, target);
    TRY(transfer_in_guest(&run->server, run->sandbox, writer, run->size, &writes, error));
    bench_report(bench, &(Figure){"read_in_guest", "MB/s", reads, raw_down, GOAL_NONE, 0});
    transfer_report_ceiling(bench, "read_then_channel", reads, raw_down);
    bench_report(bench, &(Figure){"write_in_guest", "MB/s", writes, raw_up, GOAL_NONE, 0});
    transfer_report_ceiling(bench, "write_then_channel", writes, raw_up);
    return 0;
}

static int measure(Bench *bench, Run *run, Error *error) {
    AUTO_FREE char *sandbox = NULL;
    TRY(bench_sandbox(&run->server, &sandbox, error));
    run->sandbox = sandbox;

    double before = run->most_memory = bench_server_mib(&run->server);
    TransferPace ups[TRANSFER_ROUNDS], downs[TRANSFER_ROUNDS];
    for (size_t i = 0; i < TRANSFER_ROUNDS; i++) {
        AUTO_TASK Task *sampler = task_start(sample_memory, run);
        TRY(raw_channel_time(run->channel, false, &ups[i].raw, error));
        TRY(transfer_time(transfer_upload, &run->server, sandbox, run->size, &ups[i], error));
        TRY(raw_channel_time(run->channel, true, &downs[i].raw, error));
        TRY(transfer_time(transfer_download, &run->server, sandbox, run->size, &downs[i], error));
    }
    TransferPace up = transfer_report(bench, "upload", ups, TRANSFER_ROUNDS);
    TransferPace down = transfer_report(bench, "download", downs, TRANSFER_ROUNDS);
    bench_report(bench, &(Figure){"server_memory_growth", "MiB", run->most_memory - before, 0,
                                  GOAL_VALUE_AT_MOST, 8});
    transfer_report_cores(bench, "upload", up.cores);
    transfer_report_cores(bench, "download", down.cores);
    TRY(measure_disk(bench, run, down.raw, up.raw, error));
    return measure_stall(bench, run, error);
}

int bench_files(Bench *bench, Error *error) {
    AUTO_RAW_CHANNEL channel = {0};
    TRY(raw_channel_open(bench, &channel, error));
    Run run = {.channel = &channel, .size = (int64_t)bench_count(bench, 1000) * MEGABYTE};
    /* A pool would refill during the transfer. */
    TRY(bench_server_start(bench, (const char *[]){"AIRLOCK_POOL_SIZE=0", NULL}, &run.server,
                           error));
    int result = measure(bench, &run, error);
    bench_server_stop(&run.server);
    return result;
}

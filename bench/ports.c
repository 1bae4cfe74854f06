/* Traffic to a server in the guest, beside the raw channel. --count is each transfer's size in MB.
 */
#include "api/ingress/proxy.h"
#include "bench/transfers.h"
#include "cli/client/client.h"
#include "http/client.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLOCK (128 * KIB)
#define MEMORY_SAMPLE_MS 250
#define REQUEST_SAMPLES 200
#define WARM_UP_SHARE 10

/* It shares the guest's CPU with the agent, so it sends and discards without copying. A request
 * for /UP/DOWN has a body of UP bytes, and gets one of DOWN. */
static const char guest_server[] =
    "import os, socket\n"
    "listener = socket.create_server(('127.0.0.1', 8000))\n"
    "if os.fork(): os._exit(0)\n"
    "os.setsid(); os.close(1); os.close(2)\n"
    "block = bytearray(1 << 20); source = os.memfd_create('source'); os.write(source, block)\n"
    "def serve(peer):\n"
    "    while first := peer.recv(4096):\n"
    "        head, _, early = first.partition(b'\\r\\n\\r\\n')\n"
    "        up, down = map(int, head.split()[1].split(b'/')[1:])\n"
    "        up -= len(early)\n"
    "        while up > 0: up -= peer.recv_into(block, 0, socket.MSG_TRUNC) or up\n"
    "        peer.sendall(b'HTTP/1.1 200 OK\\r\\nContent-Length: %d\\r\\n\\r\\n' % down)\n"
    "        while down: down -= os.sendfile(peer.fileno(), source, 0, min(down, len(block)))\n"
    "import _thread\n"
    "while True: _thread.start_new_thread(serve, listener.accept()[:1])\n";

/* Reads and writes as the agent does, and prints its rate. */
static const char guest_client[] =
    "import socket, sys, time\n"
    "up, down = map(int, sys.argv[1:]); size = up + down\n"
    "peer = socket.create_connection(('127.0.0.1', 8000)); block = bytearray(1 << 17)\n"
    "start = time.perf_counter()\n"
    "peer.sendall(b'GET /%d/%d\\r\\n\\r\\n' % (up, down))\n"
    "while up: up -= peer.send(block if up >= len(block) else block[:up])\n"
    "peer.shutdown(socket.SHUT_WR)\n"
    "while got := peer.recv_into(block): down -= got\n"
    "if down >= 0: sys.exit('the reply was cut short')\n"
    "print(size / 1e6 / (time.perf_counter() - start))\n";

typedef struct Run {
    BenchServer server;
    RawChannel *channel;
    HttpFields credentials;
    const char *sandbox, *port; /* their routes */
    double most_memory;
} Run;

typedef struct Transfer {
    const char *name;
    bool is_tunnel;
    int64_t up, down;
} Transfer;

static void track_memory(void *argument) {
    Run *run = argument;
    while (task_sleep(MEMORY_SAMPLE_MS) == 0)
        run->most_memory = fmax(run->most_memory, bench_server_mib(&run->server));
}

static int begin(Run *run, const Transfer *transfer, Exchange **ret, Error *error) {
    char target[64];
    snprintf(target, sizeof(target), "/%" PRId64 "/%" PRId64, transfer->up, transfer->down);
    AUTO_FREE char *url =
        xasprintf("%s%s/%s%s", run->server.url, run->port, transfer->is_tunnel ? "tunnel" : "proxy",
                  transfer->is_tunnel ? "" : target);
    HttpDial dial = {.url = url, .fields = &run->credentials};
    if (!transfer->is_tunnel) {
        dial.method = transfer->up > 0 ? "PUT" : "GET";
        dial.has_body = transfer->up > 0;
        dial.body_length = transfer->up;
        return http_dial(&dial, FOREVER, ret, error);
    }
    dial.upgrade = TUNNEL_PROTOCOL;
    TRY(http_dial_upgrade(&dial, FOREVER, ret, error));
    AUTO_FREE char *head = xasprintf("GET %s\r\n\r\n", target);
    return exchange_write(*ret, head, strlen(head), error);
}

static int time_transfer(Run *run, const Transfer *transfer, double *ret_rate, Error *error) {
    static const char block[BLOCK];
    int64_t start = clock_monotonic_ns(), received = 0;
    AUTO_EXCHANGE Exchange *exchange = NULL;
    TRY(begin(run, transfer, &exchange, error));
    for (int64_t left = transfer->up; left > 0; left -= (int64_t)BLOCK)
        TRY(exchange_write(exchange, block, left < (int64_t)BLOCK ? (size_t)left : BLOCK, error));
    exchange_finish(exchange);
    const uint8_t *bytes;
    ssize_t length;
    while ((length = exchange_read(exchange, &bytes, error)) > 0)
        received += length;
    TRY((int)length);
    if (exchange_head(exchange)->status > 200 || received < transfer->down)
        return error_set(error, EIO, "%s did not arrive whole", transfer->name);
    *ret_rate = transfer_rate_since(transfer->up + transfer->down, start);
    return 0;
}

static int measure_transfer(Bench *bench, Run *run, const Transfer *transfer, double *ret_raw,
                            Error *error) {
    TransferPace rounds[TRANSFER_ROUNDS] = {0};
    /* The guest translates its code and grows its socket buffers first. */
    Transfer brief = *transfer;
    brief.up /= WARM_UP_SHARE;
    brief.down /= WARM_UP_SHARE;
    TRY(time_transfer(run, &brief, &rounds[0].rate, error));
    for (size_t i = 0; i < COUNT(rounds); i++) {
        TRY(raw_channel_time(run->channel, transfer->down > 0, &rounds[i].raw, error));
        TRY(time_transfer(run, transfer, &rounds[i].rate, error));
    }
    *ret_raw = transfer_report(bench, transfer->name, rounds, COUNT(rounds)).raw;
    return 0;
}

static int measure_requests(Bench *bench, Run *run, Error *error) {
    AUTO_FREE char *route = xasprintf("%s/proxy/0/0", run->port);
    double samples[REQUEST_SAMPLES];
    for (size_t i = 0; i < COUNT(samples); i++) {
        int64_t start = clock_monotonic_ns();
        TRY(client_call(run->server.client, "GET", route, NULL, NULL, error));
        samples[i] = milliseconds_since(start);
    }
    bench_report(bench, &(Figure){"request_p50", "ms", percentile(samples, COUNT(samples), 50), 0,
                                  GOAL_NONE, 0});
    return 0;
}

static int measure_in_guest(Bench *bench, Run *run, const Transfer *transfer, double raw,
                            Error *error) {
    json_auto_t *result = NULL;
    json_t *argv =
        json_pack("[sssoo]", "python3", "-c", guest_client, json_sprintf("%" PRId64, transfer->up),
                  json_sprintf("%" PRId64, transfer->down));
    TRY(bench_run(&run->server, run->sandbox, argv, &result, error));
    double rate = strtod(json_get_string(result, "stdout"), NULL);
    AUTO_FREE char *alone = xasprintf("%s_in_guest", transfer->name);
    AUTO_FREE char *both = xasprintf("%s_then_channel", transfer->name);
    bench_report(bench, &(Figure){alone, "MB/s", rate, raw, GOAL_NONE, 0});
    transfer_report_ceiling(bench, both, rate, raw);
    return 0;
}

static int measure(Bench *bench, Run *run, Error *error) {
    AUTO_FREE char *sandbox = NULL;
    TRY(bench_sandbox(&run->server, &sandbox, error));
    TRY(bench_run(&run->server, sandbox, json_pack("[sss]", "python3", "-c", guest_server), NULL,
                  error));
    AUTO_FREE char *port = xasprintf("%s/ports/8000", sandbox);
    run->sandbox = sandbox;
    run->port = port;
    TRY(measure_requests(bench, run, error));

    int64_t size = (int64_t)bench_count(bench, 500) * MEGABYTE;
    const Transfer transfers[] = {{"http_download", false, 0, size},
                                  {"http_upload", false, size, 0},
                                  {"tcp_download", true, 0, size},
                                  {"tcp_upload", true, size, 0}};
    double before = run->most_memory = bench_server_mib(&run->server);
    AUTO_TASK Task *tracker = task_start(track_memory, run);
    double raw_down = 0, raw_up = 0;
    for (const Transfer *transfer = transfers; transfer < transfers + COUNT(transfers); transfer++)
        TRY(measure_transfer(bench, run, transfer, transfer->up ? &raw_up : &raw_down, error));
    bench_report(bench, &(Figure){"server_memory_growth", "MiB", run->most_memory - before, 0,
                                  GOAL_VALUE_AT_MOST, 8});
    TRY(measure_in_guest(bench, run, &(Transfer){"download", .down = size}, raw_down, error));
    return measure_in_guest(bench, run, &(Transfer){"upload", .up = size}, raw_up, error);
}

int bench_ports(Bench *bench, Error *error) {
    AUTO_RAW_CHANNEL channel = {0};
    TRY(raw_channel_open(bench, &channel, error));
    Run run = {.channel = &channel};
    /* A pool would refill during the transfers. */
    TRY(bench_server_start(bench, (const char *[]){"AIRLOCK_POOL_SIZE=0", NULL}, &run.server,
                           error));
    AUTO_FREE char *bearer = xasprintf("Bearer %s", run.server.key);
    http_fields_add(&run.credentials, "Authorization", bearer);
    int result = measure(bench, &run, error);
    http_fields_clear(&run.credentials);
    bench_server_stop(&run.server);
    return result;
}

/* `airlock bench`: figures, each beside a baseline from the same run. */
#pragma once

#include "base/json.h"

#include <sys/types.h>

typedef struct Bench Bench;

/* Each runs in a task, and adds its figures with bench_report. */
typedef int BenchFunction(Bench *bench, Error *error);
BenchFunction bench_create, bench_exec, bench_stream, bench_density, bench_egress, bench_files,
    bench_ports;
BenchFunction bench_cli, bench_capacity, bench_first_output, bench_burst;

typedef enum Goal {
    GOAL_NONE,
    GOAL_RATIO_AT_MOST,
    GOAL_RATIO_AT_LEAST,
    GOAL_VALUE_AT_MOST
} Goal;

typedef struct Figure {
    const char *name;
    const char *unit;
    double value;
    double baseline; /* 0: none */
    Goal goal;
    double target;
} Figure;

void bench_report(Bench *bench, const Figure *figure);
/* For what a reader of the figures must know, such as a rival that is missing. */
void bench_note(Bench *bench, const char *format, ...) PRINTF(2);
/* `usual`, unless --count asks for another number of samples. */
size_t bench_count(const Bench *bench, size_t usual);
/* A scratch folder, removed afterwards. */
const char *bench_folder(const Bench *bench);
/* Sorts `samples`. `percent` is from 0 to 100. */
double percentile(double *samples, size_t count, double percent);
/* Private resident memory. */
double process_private_mib(pid_t pid);

/* A server of the benchmark's own, on loopback. */
typedef struct BenchServer {
    char url[64];
    char key[48];
    pid_t supervisor, control, node;
    struct Client *client;
} BenchServer;
/* `settings` are NAME=VALUE and end in NULL. Returns once it is ready. */
int bench_server_start(Bench *bench, const char *const *settings, BenchServer *ret, Error *error);
void bench_server_stop(BenchServer *server);
/* Private resident memory of control and the node together. */
double bench_server_mib(const BenchServer *server);
/* One JSON request, with "Prefer: wait" and a fresh idempotency key. `body` and `ret` may be NULL.
 */
int bench_request(BenchServer *server, const char *method, const char *path, const json_t *body,
                  json_t **ret, Error *error);

/* Returns once the server holds at least that many waiting slots and warmed-up guests. */
int bench_await_spares(BenchServer *server, int slots, int guests, Error *error);
/* Creates a sandbox of the default template, and gives its path for the caller to free. */
int bench_sandbox(BenchServer *server, char **ret_path, Error *error);
/* Runs `argv`, which it takes, and fails unless that exits with 0. `ret` may be NULL. */
int bench_run(BenchServer *server, const char *sandbox_path, json_t *argv, json_t **ret,
              Error *error);
/* Reports NAME_p50, NAME_p90 and NAME_p99 in ms, each beside that percentile of `baseline`. The
 * p90's ratio should be at most `target`, unless that is 0. */
void bench_report_times(Bench *bench, const char *name, double *samples, size_t count,
                        double *baseline, size_t baseline_count, double target);
double milliseconds_since(int64_t monotonic_ns);

/* Runs one benchmark, and gives {"driver", "accelerator", "figures"}, with "notes" if it has any.
 * `count` may be 0. */
int bench_execute(BenchFunction *function, size_t count, json_t **ret, Error *error);

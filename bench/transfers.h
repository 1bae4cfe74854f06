/* Bulk work through the API. Each fails unless every byte arrives. `sandbox` is its route. */
#pragma once

#include "base/clock.h"
#include "bench/bare.h"

#define MEGABYTE 1000000
#define TRANSFER_FILE "large"
#define TRANSFER_ROUNDS 3

typedef int TransferFunction(BenchServer *server, const char *sandbox, int64_t bytes, Error *error);
/* The output of transfer_producer, as server-sent events. */
TransferFunction transfer_output;
/* To and from TRANSFER_FILE. */
TransferFunction transfer_upload, transfer_download;

typedef struct TransferPace {
    double rate;  /* MB/s */
    double raw;   /* the raw channel's, just before */
    double cores; /* that the client, the server and its VMMs kept busy */
} TransferPace;
/* Leaves `raw` as it is. */
int transfer_time(TransferFunction *function, BenchServer *server, const char *sandbox,
                  int64_t bytes, TransferPace *ret, Error *error);
/* Reports the round whose ratio is the median, against the target, and returns it. */
TransferPace transfer_report(Bench *bench, const char *name, TransferPace *rounds, size_t count);
/* Reports NAME_cores beside the host's. Near that many, the host's CPU is the limit. */
void transfer_report_cores(Bench *bench, const char *name, double cores);

/* The arguments of a program that writes that many bytes. */
json_t *transfer_producer(int64_t bytes);
/* Runs `argv`, which it takes, and gives the rate at which it moved that many bytes. */
int transfer_in_guest(BenchServer *server, const char *sandbox, json_t *argv, int64_t bytes,
                      double *ret_rate, Error *error);
/* Reports what is left of such a rate once the same CPU also does the raw channel's work. */
void transfer_report_ceiling(Bench *bench, const char *name, double in_guest, double raw);
/* In MB/s. */
double transfer_rate_since(int64_t bytes, int64_t monotonic_ns);

#include "gateway/dialer/dialer.h"

#include "gateway/dialer/connect.h"
#include "gateway/syscalls.h"
#include "wire/mux.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define DIALS_MAX 32 /* at once, for one sandbox; more wait in its channel */
#define REPLY_MS 5000

const char *const dialer_syscalls[] = {
    SYSCALLS_OF_A_LOOP, "socket", "connect", "bind",  "getsockopt", "getsockname",
    "getpeername",      "openat", "lseek",   "uname", NULL};

typedef struct Client Client;

typedef struct Job {
    Client *client;
    DialRequest request;
    Task *task;
    LIST_ENTRY(Job) link;
} Job;

struct Client {
    int node_fd, channel;
    Policy *policy;
    json_t *proxy;
    LIST_HEAD(, Job) jobs;
    size_t job_count;
    Condition changed;
};

static void run_job(void *argument) {
    Job *job = argument;
    Client *client = job->client;
    json_auto_t *proxy = json_incref(client->proxy);
    DialReply reply = {.id = job->request.id};
    AUTO_CLOSE int fd = connect_checked(&client->policy, proxy, &job->request, &reply);
    reply.result = fd < 0 ? fd : 0;
    packet_send(client->channel, &reply, sizeof reply, &fd, fd >= 0, deadline_in(REPLY_MS));

    LIST_REMOVE(job, link);
    client->job_count--;
    condition_wake(&client->changed);
    task_release(job->task);
    free(job);
}

static void receive_requests(void *argument) {
    Client *client = argument;
    DialRequest request;
    while (task_yield() == 0) {
        if (!client->policy || client->job_count == DIALS_MAX) {
            condition_wait(&client->changed, FOREVER);
            continue;
        }
        if (packet_receive(client->channel, &request, sizeof request, NULL, 0) < 0)
            return;
        Job *job = NEW(Job);
        *job = (Job){.client = client, .request = request, .task = task_start(run_job, job)};
        LIST_INSERT_HEAD(&client->jobs, job, link);
        client->job_count++;
    }
}

static int configure(void *context, Stream *stream, json_t *request, Error *error) {
    Client *client = context;
    Policy *policy;
    TRY(policy_from_plan(json_object_get(request, "plan"), &policy, error));
    policy_unref_at(&client->policy);
    client->policy = policy;
    json_decref(client->proxy);
    client->proxy = json_incref(json_object_get(request, "proxy"));
    condition_wake(&client->changed);
    return stream_send_packed(stream, error, "{}");
}

static void serve_client(void *argument) {
    Client *client = argument;
    Mux *node = mux_new(client->node_fd, &(MuxOptions){.handler = configure, .context = client});
    Task *receiver = task_start(receive_requests, client);
    mux_wait(node, NULL);
    task_stop(receiver);
    mux_free(node);

    Job *job;
    LIST_FOREACH (job, &client->jobs, link)
        task_cancel(job->task);
    while (client->job_count > 0)
        condition_wait(&client->changed, FOREVER);
    close(client->channel);
    policy_unref_at(&client->policy);
    json_decref(client->proxy);
    free(client);
}

static void attach_clients(UNUSED void *unused) {
    char byte;
    int fds[2];
    while (packet_receive(DIALER_FD_NODE, &byte, 1, fds, 2) == 0) {
        if (fds[1] < 0) {
            close_at(&fds[0]); /* out of descriptors: the node sees the mux close */
            continue;
        }
        Client *client = NEW(Client);
        client->node_fd = fds[0];
        client->channel = fds[1];
        task_detach(serve_client, client);
    }
}

int dialer_main(void) {
    signal(SIGPIPE, SIG_IGN);
    loop_run(attach_clients, NULL);
    _exit(EXIT_SUCCESS);
}

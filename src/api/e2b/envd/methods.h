/* The guest daemon's two services. */
#pragma once

#include "api/e2b/envd/connect.h"

ConnectMethod rpc_process_start, rpc_process_connect, rpc_process_list, rpc_process_update;
ConnectMethod rpc_process_send_input, rpc_process_stream_input, rpc_process_close_stdin,
    rpc_process_send_signal;

ConnectMethod rpc_file_stat, rpc_file_make_dir, rpc_file_move, rpc_file_list_dir, rpc_file_remove;
ConnectMethod rpc_file_watch_dir, rpc_file_create_watcher, rpc_file_get_watcher_events,
    rpc_file_remove_watcher;

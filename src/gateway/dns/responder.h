/* Answers the guest's DNS queries from the policy and the name map. Nothing is ever forwarded. */
#pragma once

/* Serves datagrams from now on. */
void responder_start(int fd);
/* Serves one TCP connection until it ends or idles. */
void responder_serve_stream(int fd);

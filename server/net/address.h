/* The addresses that blobd listens on: HOST:PORT or unix:PATH. */
#pragma once

#include <sys/socket.h>

#include "base/status.h"

struct address {
    struct sockaddr_storage storage;
    socklen_t length;
    bool is_plain; /* never speaks TLS: a Unix socket, or written as plain://HOST:PORT */
};

/* Refuses any host but a loopback address or "localhost": there is no authentication. */
bool address_parse(const char *text, struct address *address, struct status *status);

/* A host as address_parse() takes it, without the port. */
bool address_host_is_loopback(const char *host);

/* The caller frees the text. */
char *address_format(const struct address *address);

/* NULL unless it is a Unix socket. Borrowed from the address. */
const char *address_unix_path(const struct address *address);

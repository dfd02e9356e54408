/* A server's address: as the user wrote it, and as sockets want it. */
#pragma once

#include <sys/socket.h>

#include "blobd.h"

enum { ADDRESS_SIZE = 272, MAX_ENDPOINTS = 8 };

struct address {
    char text[ADDRESS_SIZE];
    char host[ADDRESS_SIZE]; /* or the socket's path */
    char port[6];            /* empty for a Unix socket */
    bool is_tls;
};

struct endpoint {
    struct sockaddr_storage name;
    socklen_t size;
};

static inline bool address_is_unix(const struct address *address)
{
    return address->port[0] == '\0';
}

/* For HTTP/2's :authority. Borrowed. */
const char *address_authority(const struct address *address);

bool address_parse(struct address *address, const char *text, blobd_error *error);

/* Returns how many endpoints it filled in, or 0 on failure. A host name may block on DNS. */
size_t address_resolve(const struct address *address, struct endpoint endpoints[MAX_ENDPOINTS],
                       blobd_error *error);

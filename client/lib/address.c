#include "address.h"

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

#include "common.h"

static const char UNIX_PREFIX[] = "unix:";
static const char TLS_PREFIX[] = "tls://";

static bool parse_path(struct address *address, const char *path, blobd_error *error)
{
    size_t limit = sizeof((struct sockaddr_un){0}).sun_path - 1;
    size_t length = strlen(path);
    if (length == 0 || length > limit)
        return BAD_ARGUMENT(error, "bad address \"%s\": a socket's path has 1 to %zu bytes",
                            address->text, limit);
    memcpy(address->host, path, length);
    return true;
}

static bool parse_host_and_port(struct address *address, const char *text)
{
    const char *colon = strrchr(text, ':');
    if (colon == NULL)
        return false;
    const char *port = colon + 1;
    size_t digits = strspn(port, "0123456789");
    unsigned long number = strtoul(port, NULL, 10);
    if (port[digits] != '\0' || digits >= sizeof address->port || number == 0 || number > 65535)
        return false;
    memcpy(address->port, port, digits);

    size_t length = (size_t)(colon - text);
    bool bracketed = length >= 2 && text[0] == '[' && colon[-1] == ']';
    memcpy(address->host, text + bracketed, bracketed ? length - 2 : length);
    return address->host[0] != '\0' && !strpbrk(address->host, bracketed ? "[]/ " : "[]/ :");
}

bool address_parse(struct address *address, const char *text, blobd_error *error)
{
    *address = (struct address){0};
    if (text == NULL || strlen(text) >= sizeof address->text)
        return BAD_ARGUMENT(error, "the address is %s", text == NULL ? "NULL" : "too long");
    snprintf(address->text, sizeof address->text, "%s", text);
    if (strncmp(text, UNIX_PREFIX, strlen(UNIX_PREFIX)) == 0)
        return parse_path(address, text + strlen(UNIX_PREFIX), error);
    address->is_tls = strncmp(text, TLS_PREFIX, strlen(TLS_PREFIX)) == 0;
    return parse_host_and_port(address, address->is_tls ? text + strlen(TLS_PREFIX) : text) ||
           BAD_ARGUMENT(
               error, "bad address \"%s\": expected HOST:PORT, tls://HOST:PORT or unix:PATH", text);
}

const char *address_authority(const struct address *address)
{
    if (address_is_unix(address))
        return "localhost";
    return address->is_tls ? address->text + strlen(TLS_PREFIX) : address->text;
}

size_t address_resolve(const struct address *address, struct endpoint endpoints[MAX_ENDPOINTS],
                       blobd_error *error)
{
    if (address_is_unix(address)) {
        struct sockaddr_un name = {.sun_family = AF_UNIX};
        memcpy(name.sun_path, address->host, strlen(address->host));
        memcpy(&endpoints[0].name, &name, sizeof name);
        endpoints[0].size = sizeof name;
        return 1;
    }

    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found = NULL;
    int failure = getaddrinfo(address->host, address->port, &hints, &found);
    if (failure != 0) {
        error_set(error, BLOBD_UNAVAILABLE, "cannot find host %s: %s", address->host,
                  gai_strerror(failure));
        return 0;
    }
    size_t count = 0;
    for (const struct addrinfo *at = found; at != NULL && count < MAX_ENDPOINTS; at = at->ai_next) {
        memcpy(&endpoints[count].name, at->ai_addr, at->ai_addrlen);
        endpoints[count++].size = at->ai_addrlen;
    }
    freeaddrinfo(found);
    return count;
}

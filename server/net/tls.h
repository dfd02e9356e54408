/* The daemon's certificate, and whose certificates it accepts. */
#pragma once

#include "base/status.h"

struct ssl_st;

/* Paths of PEM files. */
struct tls_files {
    const char *certificate; /* followed by its chain */
    const char *key;
    const char *client_ca; /* NULL: clients show no certificate */
};

struct tls;

/* Reads the files and checks them. Blocks. A failure names the setting, the file and the cause. */
struct tls *tls_load(const struct tls_files *files, struct status *status);
/* The sessions that it began keep what they need. NULL is allowed. */
void tls_free(struct tls *tls);

/* A session for a socket that was just accepted; the caller frees it with SSL_free(). `protocols`
 * is borrowed for as long, and lists ALPN names as the wire does. Any thread. */
struct ssl_st *tls_begin(struct tls *tls, int socket, const char *protocols);

/* Why OpenSSL last failed on this thread, as a static string. Clears its errors. */
const char *tls_last_error(void);

/* The daemon's certificate, and whose certificates it accepts. */
#pragma once

/* Paths of PEM files. */
struct tls_files {
    const char *certificate; /* followed by its chain */
    const char *key;
    const char *client_ca; /* NULL: clients show no certificate */
};

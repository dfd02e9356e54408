/* All that a connection needs to know of its server: where it is, and how to be let in. */
#pragma once

#include "address.h"
#include "tls_config.h"

struct server {
    struct address address;
    struct tls_config tls;
    char api_key[BLOBD_MAX_API_KEY + 1]; /* empty for none */
};

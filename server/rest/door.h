/* The HTTP door. */
#pragma once

#include "net/connection.h"

/* Its context is a `struct service *`. */
extern const struct protocol http_protocol;

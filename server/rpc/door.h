/* The gRPC door. */
#pragma once

#include "net/connection.h"

/* Its context is a `struct service *`. */
extern const struct protocol grpc_protocol;

/* Tells the health watches of the calling loop that the service has begun to stop. */
void grpc_announce_stop(void);

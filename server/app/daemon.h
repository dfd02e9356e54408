/* Builds the daemon's parts from the bottom up, and takes them down again. For the main thread. */
#pragma once

#include "app/config.h"
#include "app/manager.h"

struct daemon;

/* Checks what the settings alone do not tell: the S3 settings, the keys and the certificates. Makes
 * no request. */
bool daemon_check(const struct config *config, struct status *status);

/* `config` is borrowed. A door that has passed sockets adopts them in place of its addresses. The
 * daemon is serving when this returns. */
struct daemon *daemon_start(const struct config *config, const struct passed_sockets *passed,
                            struct status *status);
/* Takes the keys, certificates and limits of `fresh`, or after a failure none of them. */
bool daemon_reload(struct daemon *daemon, const struct config *fresh, struct status *status);
/* Housekeeping. Call it again after the number of microseconds that it returns. */
uint64_t daemon_tick(struct daemon *daemon);

/* The steps of a drain. */

struct shutdown_limits daemon_shutdown_limits(const struct daemon *daemon);
/* Health checks fail from now on. All else goes on. */
void daemon_turn_unready(struct daemon *daemon);
/* Takes no more requests, and ends the watches. */
void daemon_close_doors(struct daemon *daemon);
bool daemon_has_clients(const struct daemon *daemon);

/* Closes every connection, lets the disk cache catch up, and frees everything. */
void daemon_stop(struct daemon *daemon);

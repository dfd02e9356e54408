/* Builds the daemon's parts from the bottom up, and takes them down again. For the main thread. */
#pragma once

#include "app/config.h"

struct daemon;

/* Checks what the settings alone do not tell: the S3 settings, the keys and the certificates. Makes
 * no request. */
bool daemon_check(const struct config *config, struct status *status);

/* `config` is borrowed. The daemon is serving when this returns. */
struct daemon *daemon_start(const struct config *config, struct status *status);
/* Takes the keys, certificates and limits of `fresh`, or after a failure none of them. */
bool daemon_reload(struct daemon *daemon, const struct config *fresh, struct status *status);
/* Housekeeping. Call it again after the number of microseconds that it returns. */
uint64_t daemon_tick(struct daemon *daemon);
/* Closes every connection, lets the disk cache catch up, and frees everything. */
void daemon_stop(struct daemon *daemon);

/* Drives calls: starts their attempts when due, keeps their deadlines, and waits on the sockets. */
#pragma once

#include "call.h"

/* When a call that starts now must end. */
uint64_t client_deadline(const blobd_client *client);

/* Borrows `call` until it is DONE, which it may be on return. */
void client_start(blobd_client *client, struct call *call, uint64_t deadline);

/* Waits until `call` is DONE, and says how it ended. */
bool client_wait(struct call *call, blobd_error *error);

/* Ends `call` now, unless it is DONE. */
void client_cancel(struct call *call);

/* Ctrl-C and SIGTERM, for the commands that have something to settle before they end. */
#pragma once

#include "blobd.h"

/* From now on they are counted, and do not end the process. Once there have been more than
 * `tolerated`, the client's calls fail with BLOBD_CANCELLED. */
void interrupts_catch(blobd_client *client, int tolerated);
int interrupts_count(void);

/* If there has been one, ends the process by it, so that a shell's loop stops too. */
void interrupts_pass_on(void);

/* Refuses settings that would open the daemon, or its secrets, to more people than they seem to. */
#pragma once

#include "app/config.h"
#include "net/address.h"

/* For a configuration whose defaults are filled in. Binds nothing. */
bool exposure_check(const struct config *config, struct status *status);
/* The same for an address that no setting names. `source` says where it is from. */
bool exposure_check_address(const struct config *config, const char *source,
                            const struct address *address, struct status *status);

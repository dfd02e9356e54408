/* Refuses settings that would open the daemon, or its secrets, to more people than they seem to. */
#pragma once

#include "app/config.h"

/* For a configuration whose defaults are filled in. Binds nothing. */
bool exposure_check(const struct config *config, struct status *status);

/* The daemon's command line. */
#pragma once

#include "app/config.h"

enum command { COMMAND_SERVE, COMMAND_CHECK, COMMAND_HELP, COMMAND_VERSION };

extern const char USAGE[];

/* Loads the file that --config names, and applies the other flags over it. */
bool flags_parse(int argc, char **argv, struct config *config, enum command *command,
                 struct status *status);

/* Every setting's name, type and bounds, and how a JSON value is applied to it. For app/ only. */
#pragma once

#include <jansson.h>

#include "app/config.h"

/* Applies a JSON object of settings. Relative paths are taken from `directory`. A failure's message
 * starts with the setting's name. */
bool settings_apply(struct config *config, json_t *settings, const char *directory,
                    struct status *status);

/* Names each setting that differs between the two. */
void settings_compare(const struct config *a, const struct config *b,
                      void (*note)(const char *name));

/* Adopts `text` for as long as the configuration lives, and returns it. */
const char *config_keep(struct config *config, char *text);

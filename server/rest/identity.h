/* A snapshot token in the form that LanceDB passes around: "v1:" and 64 hex digits. They hold the
 * token's version and its manifest's hash. The branch travels beside them, in the request. */
#pragma once

#include "base/bytes.h"
#include "base/status.h"

#define IDENTITY_HEADER "x-lancedb-query-snapshot"

enum { IDENTITY_SIZE = sizeof "v1:" + 64 };

/* `token` is a snapshot's. */
void identity_of_token(struct slice token, char identity[IDENTITY_SIZE]);

/* Appends the token. */
bool identity_to_token(const char *identity, const char *branch, struct buffer *token,
                       struct status *status);

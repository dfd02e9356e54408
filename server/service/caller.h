/* Who is asking, and what they may do. While the daemon has no keys there is one caller, which may
 * do everything. A caller follows its key: after a reload it has the new scopes, and once the key
 * is revoked every check fails with STATUS_UNAUTHENTICATED. Any thread. */
#pragma once

#include "table/catalog.h"

struct caller;
/* All of them; see `callers` in struct service. */
struct callers;

/* Each includes those before it. */
enum right { RIGHT_READ, RIGHT_WRITE, RIGHT_ADMIN };

/* Returns `caller`. */
const struct caller *caller_ref(const struct caller *caller);
/* NULL is allowed. */
void caller_unref(const struct caller *caller);

/* The key's name, or "" without keys. Borrowed from the caller. */
const char *caller_name(const struct caller *caller);
/* The caller that has this name now, as a reference. STATUS_UNAUTHENTICATED if there is none. */
const struct caller *caller_named(struct callers *callers, const char *name, struct status *status);

/* Whether the caller has the right on a table; the database "" is "main". It judges names alone, so
 * it does not block, and says the same whether or not the table exists. Call it first. */
bool caller_may(const struct caller *caller, enum right right, const char *database,
                const char *table);
/* The same, failing with STATUS_PERMISSION_DENIED. */
bool caller_check(const struct caller *caller, enum right right, const char *database,
                  const char *table, struct status *status);

/* catalog_open() for a caller, who must be able to read the table, and each table that it is a
 * shallow clone of. */
struct snapshot *caller_open_table(const struct caller *caller, struct catalog *catalog,
                                   const struct table_ref *ref, enum wait_mode mode,
                                   struct status *status);

/* Whether the caller may have the bytes at a location (store/location.h), be it a URI in a
 * statement or the place of a table's blob: it lies inside a table that the caller may read, or
 * under an allowed prefix and outside every root. So must the place that its links lead to. Blocks.
 */
bool caller_check_ingest(const struct caller *caller, const char *location, struct status *status);

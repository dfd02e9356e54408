#include "service/callers.h"

#include <stdlib.h>

#include "base/alloc.h"

struct caller {
    struct refcount refs;
};

struct callers {
    struct caller *anyone;
};

struct callers *callers_new(const struct callers_options *options)
{
    (void)options;
    struct callers *callers = NEW(struct callers);
    callers->anyone = NEW(struct caller);
    refcount_init(&callers->anyone->refs);
    return callers;
}

void callers_free(struct callers *callers)
{
    caller_unref(callers->anyone);
    free(callers);
}

const struct caller *caller_ref(const struct caller *caller)
{
    refcount_acquire(&((struct caller *)caller)->refs);
    return caller;
}

void caller_unref(const struct caller *caller)
{
    if (caller != NULL && refcount_release(&((struct caller *)caller)->refs))
        free((struct caller *)caller);
}

const char *caller_name(const struct caller *caller)
{
    (void)caller;
    return "";
}

const struct caller *caller_named(struct callers *callers, const char *name, struct status *status)
{
    (void)name, (void)status;
    return caller_ref(callers->anyone);
}

bool caller_may(const struct caller *caller, enum right right, const char *database,
                const char *table)
{
    (void)caller, (void)right, (void)database, (void)table;
    return true;
}

bool caller_check(const struct caller *caller, enum right right, const char *database,
                  const char *table, struct status *status)
{
    return caller_may(caller, right, database, table) ||
           FAIL(status, STATUS_PERMISSION_DENIED, "the key has no such right on table '%s'", table);
}

struct snapshot *caller_open_table(const struct caller *caller, struct catalog *catalog,
                                   const struct table_ref *ref, enum wait_mode mode,
                                   struct status *status)
{
    if (!caller_check(caller, RIGHT_READ, ref->database, ref->table, status))
        return NULL;
    return catalog_open(catalog, ref, mode, status);
}

bool caller_check_ingest(const struct caller *caller, const char *location, struct status *status)
{
    (void)caller, (void)location, (void)status;
    return true; /* storage keeps everyone inside the roots and the allowed prefixes */
}

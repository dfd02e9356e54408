/* The SQLite file under the journal: transactions, and statements whose errors stick.
 *
 * Between database_begin() and database_end() one thread has the file to itself. After the first
 * failure the statements do nothing, and database_end() rolls back and reports it. Blocks. */
#pragma once

#include <sqlite3.h>

#include "base/status.h"
#include "jobs/record.h"

struct journal_database;

/* Makes the file with `schema` if it is new, and refuses one of another `version`. */
struct journal_database *database_open(const char *path, int version, const char *schema,
                                       struct status *status);
void database_close(struct journal_database *database);

void database_begin(struct journal_database *database);
/* What was changed is durable once this succeeds. */
bool database_end(struct journal_database *database, struct status *status);

/* `types` has a letter for each parameter: n for a uint64_t, t for a string, b for a struct slice,
 * of which one without data is NULL. They are borrowed until the statement has ended. */
sqlite3_stmt *database_prepare(struct journal_database *database, const char *sql,
                               const char *types, ...);
/* True while there is a row. The statement ends with the first false, or with the transaction. */
bool database_step(struct journal_database *database, sqlite3_stmt *statement);
#define database_run(database, ...)                                                                \
    database_step((database), database_prepare((database), __VA_ARGS__))

/* Never NULL. Borrowed until the next step. */
const char *column_text(sqlite3_stmt *statement, int column);
/* Appends. */
void column_bytes(sqlite3_stmt *statement, int column, struct buffer *bytes);

/* Adds a row of `object`'s members, or replaces the one that has the same unique columns. `key` is
 * one more column, where 0 stands for NULL. */
void database_put(struct journal_database *database, const char *table, const char *key,
                  uint64_t key_value, const struct record_member *members, const void *object);
/* Sets each member from the column of its name. */
void database_get(sqlite3_stmt *statement, const struct record_member *members, void *object);
uint64_t database_last_key(const struct journal_database *database);

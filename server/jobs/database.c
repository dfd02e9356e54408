#include "jobs/database.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"

enum { APPLICATION_ID = 0x626c6f62 }; /* "blob" */

struct journal_database {
    char *path;
    pthread_mutex_t lock; /* guards the rest */
    sqlite3 *handle;
    struct status failure;
};

static bool has_failed(const struct journal_database *database)
{
    return database->failure.code != STATUS_OK;
}

static enum status_code code_of(int result)
{
    switch (result) {
    case SQLITE_FULL:
    case SQLITE_NOMEM:
        return STATUS_RESOURCE_EXHAUSTED;
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        return STATUS_DATA_LOSS;
    default:
        return STATUS_UNAVAILABLE;
    }
}

static void check(struct journal_database *database, int result)
{
    if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE ||
        has_failed(database))
        return;
    /* SQLite calls a sound file malformed if reading it gives EIO, and only errno tells. */
    bool is_unread = result == SQLITE_CORRUPT && errno == EIO;
    status_set(&database->failure, code_of(is_unread ? SQLITE_IOERR : result),
               "the job journal %s: %s", database->path,
               is_unread ? sqlite3_errstr(SQLITE_IOERR) : sqlite3_errmsg(database->handle));
}

static void execute(struct journal_database *database, const char *sql)
{
    if (!has_failed(database))
        check(database, sqlite3_exec(database->handle, sql, NULL, NULL, NULL));
}

void database_begin(struct journal_database *database)
{
    pthread_mutex_lock(&database->lock);
    errno = 0;
    execute(database, "BEGIN");
}

bool database_end(struct journal_database *database, struct status *status)
{
    for (sqlite3_stmt *open; (open = sqlite3_next_stmt(database->handle, NULL)) != NULL;)
        sqlite3_finalize(open);
    execute(database, "COMMIT");
    bool succeeded = !has_failed(database);
    if (!succeeded) {
        sqlite3_exec(database->handle, "ROLLBACK", NULL, NULL, NULL);
        *status = database->failure;
        database->failure.code = STATUS_OK;
    }
    pthread_mutex_unlock(&database->lock);
    return succeeded;
}

static int bind_number(sqlite3_stmt *statement, int index, uint64_t number)
{
    return sqlite3_bind_int64(statement, index, (sqlite3_int64)number);
}

static int bind_text(sqlite3_stmt *statement, int index, const char *text)
{
    return sqlite3_bind_text(statement, index, text, -1, SQLITE_STATIC);
}

static int bind_bytes(sqlite3_stmt *statement, int index, struct slice bytes)
{
    return sqlite3_bind_blob64(statement, index, bytes.data, bytes.size, SQLITE_STATIC);
}

sqlite3_stmt *database_prepare(struct journal_database *database, const char *sql,
                               const char *types, ...)
{
    sqlite3_stmt *statement = NULL;
    if (!has_failed(database))
        check(database, sqlite3_prepare_v2(database->handle, sql, -1, &statement, NULL));
    va_list values;
    va_start(values, types);
    for (int i = 0; statement != NULL && types[i] != '\0'; i++) {
        if (types[i] == 'n')
            check(database, bind_number(statement, i + 1, va_arg(values, uint64_t)));
        else if (types[i] == 't')
            check(database, bind_text(statement, i + 1, va_arg(values, const char *)));
        else
            check(database, bind_bytes(statement, i + 1, va_arg(values, struct slice)));
    }
    va_end(values);
    return statement;
}

bool database_step(struct journal_database *database, sqlite3_stmt *statement)
{
    int result = has_failed(database) ? SQLITE_DONE : sqlite3_step(statement);
    check(database, result);
    if (result != SQLITE_ROW)
        sqlite3_finalize(statement);
    return result == SQLITE_ROW;
}

const char *column_text(sqlite3_stmt *statement, int column)
{
    const unsigned char *text = sqlite3_column_text(statement, column);
    return text != NULL ? (const char *)text : "";
}

void column_bytes(sqlite3_stmt *statement, int column, struct buffer *bytes)
{
    const void *data = sqlite3_column_blob(statement, column);
    buffer_append(bytes, data, (size_t)sqlite3_column_bytes(statement, column));
}

static int bind_member(sqlite3_stmt *statement, int index, const struct record_member *member,
                       const void *object)
{
    const void *at = (const char *)object + member->offset;
    if (member->type == MEMBER_NUMBER)
        return bind_number(statement, index, *(const uint64_t *)at);
    if (member->type == MEMBER_TEXT)
        return bind_text(statement, index, *(char *const *)at);
    const struct buffer *bytes = at;
    return bind_bytes(statement, index, (struct slice){bytes->data, bytes->size});
}

void database_put(struct journal_database *database, const char *table, const char *key,
                  uint64_t key_value, const struct record_member *members, const void *object)
{
    sqlite3_str *text = sqlite3_str_new(NULL);
    sqlite3_str_appendf(text, "REPLACE INTO %s (%s", table, key);
    for (const struct record_member *member = members; member->name != NULL; member++)
        sqlite3_str_appendf(text, ", %s", member->name);
    sqlite3_str_appendall(text, ") VALUES (nullif(?, 0)");
    for (const struct record_member *member = members; member->name != NULL; member++)
        sqlite3_str_appendall(text, ", ?");
    sqlite3_str_appendall(text, ")");
    char *sql = or_abort(sqlite3_str_finish(text));
    sqlite3_stmt *statement = database_prepare(database, sql, "n", key_value);
    sqlite3_free(sql);
    for (int i = 0; statement != NULL && members[i].name != NULL; i++)
        check(database, bind_member(statement, i + 2, &members[i], object));
    database_step(database, statement);
}

void database_get(sqlite3_stmt *statement, const struct record_member *members, void *object)
{
    for (int column = 0; column < sqlite3_column_count(statement); column++) {
        const char *name = or_abort((void *)sqlite3_column_name(statement, column));
        const struct record_member *member = members;
        while (member->name != NULL && strcmp(member->name, name) != 0)
            member++;
        void *at = (char *)object + member->offset;
        if (member->name == NULL)
            continue;
        if (member->type == MEMBER_NUMBER)
            *(uint64_t *)at = (uint64_t)sqlite3_column_int64(statement, column);
        else if (member->type == MEMBER_TEXT)
            record_set_text(at, column_text(statement, column));
        else
            column_bytes(statement, column, at);
    }
}

uint64_t database_last_key(const struct journal_database *database)
{
    return (uint64_t)sqlite3_last_insert_rowid(database->handle);
}

static int read_pragma(struct journal_database *database, const char *sql)
{
    sqlite3_stmt *statement = database_prepare(database, sql, "");
    return database_step(database, statement) ? sqlite3_column_int(statement, 0) : 0;
}

static void set_up(struct journal_database *database, int version, const char *schema)
{
    int application = read_pragma(database, "PRAGMA application_id");
    int found = read_pragma(database, "PRAGMA user_version");
    if (has_failed(database) || (application == APPLICATION_ID && found == version))
        return;
    if (application != 0 || found != 0) {
        status_set(&database->failure, STATUS_FAILED_PRECONDITION,
                   "the job journal %s has format version %d, and this blobd knows only %d; "
                   "start the release that wrote it, or give another --state-dir",
                   database->path, found, version);
        return;
    }
    char *sql = xasprintf("%s PRAGMA application_id = %d; PRAGMA user_version = %d;", schema,
                          APPLICATION_ID, version);
    execute(database, sql);
    free(sql);
}

struct journal_database *database_open(const char *path, int version, const char *schema,
                                       struct status *status)
{
    /* Statements may hold secrets, and SQLite would leave the mode to the umask. */
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0) {
        status_set_errno(status, errno, path);
        return NULL;
    }
    close(fd);

    struct journal_database *database = NEW(struct journal_database);
    database->path = xstrdup(path);
    pthread_mutex_init(&database->lock, NULL);
    check(database, sqlite3_open_v2(path, &database->handle,
                                    SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL));
    /* With an exclusive lock the log needs no shared mapping, which a full disk would turn into
     * SIGBUS. */
    execute(database, "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;"
                      "PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY;"
                      "PRAGMA journal_size_limit = 4194304;");
    database_begin(database);
    set_up(database, version, schema);
    if (database_end(database, status))
        return database;
    database_close(database);
    return NULL;
}

void database_close(struct journal_database *database)
{
    sqlite3_close(database->handle);
    pthread_mutex_destroy(&database->lock);
    free(database->path);
    free(database);
}

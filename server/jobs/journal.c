#include <stdlib.h>

#include "base/alloc.h"
#include "jobs/internal.h"

enum { JOURNAL_VERSION = 1, SETTLERS = 2 };

/* A job has a row in `statements` until it is over. A write's `change` is set from the moment that
 * its commit may be under way, and NULL again if that is refused. */
static const char schema[] =
    "CREATE TABLE jobs (number INTEGER PRIMARY KEY AUTOINCREMENT, id UNIQUE, owner, database,"
    "  sql_start, fingerprint, idempotency_key, fail_if_sources_change, is_dry_run,"
    "  target_database, target_table, state, submitted_at, started_at, finished_at, attempts,"
    "  crashes, write_id, rows_done, bytes_done, totals_known, rows_total, null_blobs,"
    "  inline_blobs, packed_blobs, dedicated_blobs, inline_bytes, packed_bytes, dedicated_bytes,"
    "  version, is_duplicate, error_code, error);"
    "CREATE INDEX jobs_by_key ON jobs (idempotency_key);"
    "CREATE TABLE sources (job, database, table_name, tag, names_version, version, branch, token);"
    "CREATE INDEX sources_by_job ON sources (job);"
    "CREATE TABLE statements (job INTEGER PRIMARY KEY, is_cancelled, sql);"
    "CREATE TABLE writes (id PRIMARY KEY, location, changed_at, change);";

struct journal *journal_open(const char *state_dir, struct catalog *catalog, uint64_t commit_window,
                             struct status *status)
{
    char *path = xasprintf("%s/journal.sqlite", state_dir);
    struct journal_database *database = database_open(path, JOURNAL_VERSION, schema, status);
    free(path);
    if (database == NULL)
        return NULL;
    struct journal *journal = NEW(struct journal);
    journal->database = database;
    journal->catalog = catalog;
    journal->commit_window = commit_window;
    journal->settlers = workers_new("blobd-settle", SETTLERS);
    pthread_mutex_init(&journal->lock, NULL);
    list_init(&journal->unattended);
    if (unattended_writes_load(journal, status))
        return journal;
    journal_close(journal);
    return NULL;
}

void journal_close(struct journal *journal)
{
    if (journal == NULL)
        return;
    unattended_writes_drop(journal);
    database_close(journal->database);
    pthread_mutex_destroy(&journal->lock);
    free(journal);
}

static void forget_old_jobs(struct journal_database *database, uint64_t last)
{
    database_run(database,
                 "DELETE FROM sources WHERE job <= ? AND job NOT IN (SELECT job FROM statements)",
                 "n", last);
    database_run(
        database,
        "DELETE FROM jobs WHERE number <= ? AND number NOT IN (SELECT job FROM statements)", "n",
        last);
}

bool journal_add_job(struct journal *journal, struct job_record *record, const char *sql,
                     uint64_t history, struct status *status)
{
    struct journal_database *database = journal->database;
    database_begin(database);
    database_put(database, "jobs", "number", 0, job_record_members, record);
    record->number = database_last_key(database);
    for (size_t i = 0; i < record->source_count; i++)
        database_put(database, "sources", "job", record->number, job_source_members,
                     &record->sources[i]);
    if (!job_state_is_over(record->state))
        database_run(database, "INSERT INTO statements VALUES (?, 0, ?)", "nt", record->number,
                     sql);
    if (record->number > history)
        forget_old_jobs(database, record->number - history);
    return database_end(database, status);
}

static const char *settlement_of(const struct job_record *record)
{
    if (record->state == JOB_SUCCEEDED && !record->is_duplicate)
        return "DELETE FROM writes WHERE id = ?";
    if (record->error_code == STATUS_UNKNOWN)
        return "UPDATE writes SET changed_at = 0 WHERE id = ?";
    return "UPDATE writes SET change = NULL WHERE id = ?";
}

bool journal_save_job(struct journal *journal, const struct job_record *record,
                      struct status *status)
{
    struct journal_database *database = journal->database;
    database_begin(database);
    database_put(database, "jobs", "number", record->number, job_record_members, record);
    if (job_state_is_over(record->state)) {
        database_run(database, "DELETE FROM statements WHERE job = ?", "n", record->number);
        database_run(database, settlement_of(record), "t", record->write_id);
    }
    return database_end(database, status);
}

bool journal_note_cancel(struct journal *journal, uint64_t number, struct status *status)
{
    database_begin(journal->database);
    database_run(journal->database, "UPDATE statements SET is_cancelled = 1 WHERE job = ?", "n",
                 number);
    return database_end(journal->database, status);
}

bool journal_read_statement(struct journal *journal, uint64_t number, char **sql,
                            bool *is_cancelled, struct status *status)
{
    struct journal_database *database = journal->database;
    database_begin(database);
    sqlite3_stmt *row = database_prepare(
        database, "SELECT is_cancelled, sql FROM statements WHERE job = ?", "n", number);
    *sql = NULL;
    if (database_step(database, row)) {
        *is_cancelled = sqlite3_column_int(row, 0) != 0;
        *sql = xstrdup(column_text(row, 1));
    }
    return database_end(database, status) &&
           (*sql != NULL || FAIL(status, STATUS_DATA_LOSS, "the journal has lost the statement"));
}

static void read_sources(struct journal_database *database, struct job_record *record)
{
    sqlite3_stmt *rows = database_prepare(
        database, "SELECT * FROM sources WHERE job = ? ORDER BY rowid", "n", record->number);
    while (database_step(database, rows))
        database_get(rows, job_source_members, job_record_add_source(record));
}

/* Only the conditions that apply, so that SQLite can use an index. The caller frees the text. */
static char *search_for(const struct job_filter *filter)
{
    return xasprintf("SELECT * FROM jobs WHERE number < ?1%s%s%s%s ORDER BY number DESC LIMIT ?7",
                     filter->id != NULL ? " AND id = ?2" : "",
                     filter->owner != NULL ? " AND owner = ?3" : "",
                     filter->idempotency_key != NULL
                         ? " AND idempotency_key = ?4 AND (state < ?5 OR error_code = ?6)"
                         : "",
                     filter->only_active ? " AND number IN (SELECT job FROM statements)" : "");
}

bool journal_find_jobs(struct journal *journal, const struct job_filter *filter,
                       struct job_list *list, struct status *status)
{
    struct journal_database *database = journal->database;
    char *sql = search_for(filter);
    size_t capacity = 0;
    *list = (struct job_list){0};
    database_begin(database);
    sqlite3_stmt *rows = database_prepare(
        database, sql, "ntttnnn", filter->before > 0 ? filter->before : (uint64_t)INT64_MAX,
        filter->id, filter->owner, filter->idempotency_key, (uint64_t)JOB_FAILED,
        (uint64_t)STATUS_UNKNOWN, filter->limit > 0 ? filter->limit : (uint64_t)INT64_MAX);
    while (database_step(database, rows)) {
        list->records = xgrow(list->records, list->count, &capacity, sizeof *list->records);
        struct job_record *record = &list->records[list->count++];
        job_record_init(record);
        record->number = (uint64_t)sqlite3_column_int64(rows, 0);
        database_get(rows, job_record_members, record);
        read_sources(database, record);
    }
    free(sql);
    if (database_end(database, status))
        return true;
    job_list_clear(list);
    return false;
}

void job_list_clear(struct job_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        job_record_clear(&list->records[i]);
    free(list->records);
    *list = (struct job_list){0};
}

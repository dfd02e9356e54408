/* The durable record of jobs and of unfinished writes, in the state directory. Any thread; every
 * call blocks, but for journal_tick(). */
#pragma once

#include "jobs/record.h"

struct journal;

/* `catalog` is borrowed. Writes that an earlier process left are settled from the first tick on.
 * An interrupted commit that no job attends to is repeated for `commit_window` microseconds. */
struct journal *journal_open(const char *state_dir, struct catalog *catalog, uint64_t commit_window,
                             struct status *status);
/* Once nothing else uses it. Waits for the write that is being settled. NULL is allowed. */
void journal_close(struct journal *journal);

/* Call a few times a second. Has a worker try again what storage did not let it settle. */
void journal_tick(struct journal *journal);

/* The rest is for jobs/. */

/* Sets the record's number. Forgets the oldest jobs that are over, beyond `history` of them. */
bool journal_add_job(struct journal *journal, struct job_record *record, const char *sql,
                     uint64_t history, struct status *status);
/* Saving a job that is over settles its write in the same step, so that no crash can have the job
 * run or commit again: the row of a committed write goes, that of one which failed with
 * STATUS_UNKNOWN becomes too old to be committed, and any other is no longer prepared. */
bool journal_save_job(struct journal *journal, const struct job_record *record,
                      struct status *status);
bool journal_note_cancel(struct journal *journal, uint64_t number, struct status *status);
/* Of a job that is not over. The caller frees `*sql`. */
bool journal_read_statement(struct journal *journal, uint64_t number, char **sql,
                            bool *is_cancelled, struct status *status);

/* A job matches if it fits every part that is set. */
struct job_filter {
    const char *id;
    const char *owner;
    const char *idempotency_key; /* leaves out the jobs that are known to have had no effect */
    bool only_active;
    uint64_t before; /* a number */
    uint64_t limit;
};

/* Owns the records. */
struct job_list {
    struct job_record *records; /* newest first */
    size_t count;
};

bool journal_find_jobs(struct journal *journal, const struct job_filter *filter,
                       struct job_list *list, struct status *status);
void job_list_clear(struct job_list *list);

/* The journal as journal.c and write.c see it. */
#pragma once

#include <pthread.h>

#include "jobs/database.h"
#include "jobs/journal.h"

struct journal {
    struct journal_database *database;
    struct catalog *catalog;
    uint64_t commit_window;
    struct workers *settlers;
    atomic_bool is_closing;
    pthread_mutex_t lock;   /* guards the rest */
    struct list unattended; /* writes that wait to be settled */
};

/* Queues the writes that no job will take up. */
bool unattended_writes_load(struct journal *journal, struct status *status);
void unattended_writes_drop(struct journal *journal);

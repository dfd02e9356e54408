#include "jobs/delete.h"

static enum commit_outcome try_once(struct journal *journal, struct table_delete *deletion,
                                    struct delete_result *result, bool *was_written,
                                    struct status *status)
{
    struct write_id id = write_id_new();
    struct buffer change = {0};
    enum commit_outcome outcome = COMMIT_REFUSED;
    *was_written = journaled_write_begin(journal, table_delete_target(deletion), id, status) &&
                   table_delete_write(deletion, id, &change, &result->rows, status);
    if (*was_written)
        outcome =
            journaled_write_commit(journal, id, buffer_slice(&change), &result->version, status);
    else
        journaled_write_abandon(journal, id);
    buffer_clear(&change);
    return outcome;
}

enum commit_outcome journaled_delete(struct journal *journal, struct catalog *catalog,
                                     const struct delete_request *request,
                                     struct delete_result *result, struct status *status)
{
    struct table_delete *deletion = table_delete_new(catalog, request, status);
    if (deletion == NULL)
        return COMMIT_REFUSED;
    enum commit_outcome outcome;
    bool was_written;
    do
        outcome = try_once(journal, deletion, result, &was_written, status);
    while (outcome == COMMIT_REFUSED && was_written && table_delete_retry(deletion, status));
    table_delete_free(deletion);
    return outcome;
}

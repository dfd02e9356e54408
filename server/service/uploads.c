#include "service/uploads.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "service/imports.h"
#include "service/upload_multipart.h"

/* Each of them holds a worker that reads need too. */
enum { MAX_WAITING_DELETES = 128 };

struct uploads *uploads_new(struct service *service, const struct upload_limits *limits,
                            const char *spill_directory)
{
    struct uploads *uploads = NEW(struct uploads);
    uploads->limits = *limits;
    uploads->space.directory = spill_directory;
    uploads->space.setting = "limits.upload_spill";
    uploads->space.limit = limits->spool;
    uploads->workers = workers_new("blobd-upload", limits->running);
    uploads->multiparts = multiparts_new(service, &uploads->limits);
    uploads->imports = imports_new(service, &uploads->limits);
    pthread_mutex_init(&uploads->lock, NULL);
    pthread_cond_init(&uploads->has_turn, NULL);
    return uploads;
}

void uploads_set_limits(struct uploads *uploads, const struct upload_limits *limits)
{
    uploads->limits.spool = uploads->space.limit = limits->spool;
    uploads->limits.row_size = limits->row_size;
    uploads->limits.stall_ms = limits->stall_ms;
    uploads->limits.multiparts = limits->multiparts;
    uploads->limits.multipart_expiry_ms = limits->multipart_expiry_ms;
    workers_set_max_threads(uploads->workers, limits->running);

    pthread_mutex_lock(&uploads->lock);
    uploads->limits.running = limits->running;
    pthread_cond_broadcast(&uploads->has_turn);
    pthread_mutex_unlock(&uploads->lock);
}

bool uploads_begin_delete(struct uploads *uploads, struct status *status)
{
    pthread_mutex_lock(&uploads->lock);
    bool may_wait = uploads->deletes_waiting < MAX_WAITING_DELETES;
    if (may_wait) {
        uploads->deletes_waiting++;
        while (uploads->deletes_running >= uploads->limits.running)
            pthread_cond_wait(&uploads->has_turn, &uploads->lock);
        uploads->deletes_waiting--;
        uploads->deletes_running++;
    }
    pthread_mutex_unlock(&uploads->lock);
    return may_wait || FAIL(status, STATUS_BUSY, "%d other deletes are waiting for their turn",
                            MAX_WAITING_DELETES);
}

void uploads_end_delete(struct uploads *uploads)
{
    pthread_mutex_lock(&uploads->lock);
    uploads->deletes_running--;
    pthread_cond_signal(&uploads->has_turn);
    pthread_mutex_unlock(&uploads->lock);
}

void uploads_tick(struct uploads *uploads)
{
    multiparts_expire(uploads->multiparts);
    imports_expire(uploads->imports);
}

void uploads_free(struct uploads *uploads)
{
    if (uploads == NULL)
        return;
    workers_free(uploads->workers);
    multiparts_free(uploads->multiparts);
    imports_free(uploads->imports);
    pthread_cond_destroy(&uploads->has_turn);
    pthread_mutex_destroy(&uploads->lock);
    free(uploads);
}

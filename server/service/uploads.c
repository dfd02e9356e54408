#include "service/uploads.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "service/imports.h"
#include "service/upload_multipart.h"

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
    sem_init(&uploads->delete_turns, 0, (unsigned)limits->running);
    return uploads;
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
    sem_destroy(&uploads->delete_turns);
    free(uploads);
}

#include "service/doctor.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/async/cancel.h"
#include "base/clock.h"
#include "store/write.h"
#include "table/catalog/branch.h"

enum {
    TABLES_TRIED = 3,
    TIMED_REQUESTS = 5,
    SLOW_MS = 100,
    /* VACUUM and leases compare times from several machines. S3 itself refuses at 900. */
    MAX_SKEW_SECONDS = 60,
};

struct examination {
    struct catalog *catalog;
    struct storage *storage;
    const struct database *database;
    struct name_list tables;
    struct finding *finding; /* of the check under way */
};

__attribute__((format(printf, 4, 5))) static void find(const struct examination *examination,
                                                       enum finding_grade grade, const char *advice,
                                                       const char *format, ...)
{
    struct finding *finding = examination->finding;
    finding->grade = grade;
    finding->advice = advice;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding->detail, sizeof finding->detail, format, arguments);
    va_end(arguments);
}

static void find_failure(const struct examination *examination, const struct status *failure,
                         const char *if_denied)
{
    const char *advice = "check the database's root, and on S3 its endpoint";
    if (failure->code == STATUS_PERMISSION_DENIED)
        advice = if_denied;
    else if (failure->code == STATUS_UNAVAILABLE)
        advice = "check the endpoint, DNS, firewalls and proxies, as the daemon's host sees them";
    else if (failure->code == STATUS_RESOURCE_EXHAUSTED)
        advice = "make room";
    else if (failure->code == STATUS_DATA_LOSS || failure->code == STATUS_UNIMPLEMENTED)
        advice = "storage answers, so look at the table itself with blobctl verify";
    find(examination, FINDING_FAILED, advice, "%s", failure->message);
}

static void try_list(struct examination *examination)
{
    struct status failure;
    size_t *count = &examination->tables.count;
    if (!catalog_list_tables(examination->catalog, examination->database->name,
                             &examination->tables, &failure))
        find_failure(examination, &failure,
                     "check the credentials, and let them list the root (s3:ListBucket)");
    else if (*count == 0)
        find(examination, FINDING_WARNING,
             "unless the database is new, make its root the folder that holds NAME.lance",
             "there is no table in %s", examination->database->root);
    else
        find(examination, FINDING_GOOD, "", "%zu table%s", *count, *count == 1 ? "" : "s");
}

/* Past the caches. */
static bool read_latest(const struct examination *examination, const char *table,
                        struct status *status)
{
    const struct branch branch = {examination->catalog, examination->database, table, ""};
    struct listed_manifest latest;
    if (!branch_find_latest(&branch, &latest, status))
        return false;
    struct lance_manifest manifest = {0};
    struct manifest_hash hash;
    struct object *object = branch_read_manifest(&branch, &latest, &manifest, &hash, status);
    lance_manifest_clear(&manifest);
    object_unref(object);
    return object != NULL;
}

/* One damaged table says nothing of the storage, so a few are tried. */
static void try_read(struct examination *examination)
{
    find(examination, FINDING_SKIPPED, "", "there is no table to read");
    for (size_t i = 0; i < min_u64(examination->tables.count, TABLES_TRIED); i++) {
        const char *table = examination->tables.names[i];
        struct status failure;
        if (read_latest(examination, table, &failure)) {
            find(examination, FINDING_GOOD, "", "the latest manifest of %s", table);
            return;
        }
        find_failure(
            examination, &failure,
            "let the daemon read the tables (s3:GetObject, and kms:Decrypt under a KMS key)");
    }
}

static void try_write(struct examination *examination)
{
    if (examination->database->is_read_only) {
        find(examination, FINDING_SKIPPED, "", "the database is read-only");
        return;
    }
    uint64_t number;
    arc4random_buf(&number, sizeof number);
    char *probe = xasprintf("%s/" STORAGE_TEMPORARY_PREFIX "blobd-doctor-%016" PRIx64,
                            examination->database->root, number);
    struct storage *storage = examination->storage;
    struct status failure, removal;
    enum put_outcome outcome = storage_put_new(storage, probe, text_slice("probe"), &failure);
    bool is_written = outcome == PUT_DONE || put_found_name_taken(outcome);
    if (is_written)
        outcome = storage_put_new(storage, probe, text_slice("probe"), &failure);
    /* What each commit asks, and s3.only_writer excuses. */
    bool is_excused =
        outcome == PUT_DONE && storage_put_own(storage, probe, text_slice("probe"), &failure);
    bool is_removed =
        (!is_written && outcome == PUT_FAILED) || storage_remove(storage, probe, &removal);
    if (outcome == PUT_DONE)
        find(examination, is_excused ? FINDING_WARNING : FINDING_FAILED,
             "use a server that honours If-None-Match. blobd writes to this one only under "
             "s3.only_writer, and then nothing else ever may",
             "an object that existed was replaced, so two writers could lose each other's commits");
    else if (!put_found_name_taken(outcome))
        find_failure(examination, &failure,
                     "let the daemon write (s3:PutObject, and kms:GenerateDataKey under a KMS "
                     "key), or make the database read_only");
    else if (!is_removed)
        find_failure(examination, &removal, "let the daemon remove files (s3:DeleteObject)");
    else
        find(examination, FINDING_GOOD, "", "a second write to one name was refused");
    free(probe);
}

static void try_clock(struct examination *examination)
{
    int64_t ahead;
    if (!storage_clock_skew(examination->storage, examination->database->root, &ahead))
        find(examination, FINDING_SKIPPED, "", "the store does not tell its time");
    else if (llabs(ahead) > MAX_SKEW_SECONDS)
        find(examination, FINDING_WARNING, "synchronize the daemon's clock, with NTP for example",
             "the daemon's is %lld s %s the store's", llabs(ahead),
             ahead > 0 ? "ahead of" : "behind");
    else
        find(examination, FINDING_GOOD, "", "within %lld s of the store's", llabs(ahead) + 1);
}

static bool see_nothing(const struct listing_entry *entry, void *context)
{
    (void)entry, (void)context;
    return false;
}

static void try_latency(struct examination *examination)
{
    char *nowhere =
        xasprintf("%s/" STORAGE_TEMPORARY_PREFIX "blobd-doctor", examination->database->root);
    uint64_t least = UINT64_MAX, most = 0;
    struct status failure;
    bool ok = true;
    for (size_t i = 0; ok && i < TIMED_REQUESTS; i++) {
        uint64_t start = clock_now();
        ok = storage_list(examination->storage, nowhere, see_nothing, NULL, &failure);
        uint64_t duration = clock_now() - start;
        least = min_u64(least, duration);
        most = max_u64(most, duration);
    }
    free(nowhere);
    bool is_slow = least > SLOW_MS * MILLISECOND;
    if (!ok)
        find_failure(examination, &failure, "let the daemon list the root (s3:ListBucket)");
    else
        find(examination, is_slow ? FINDING_WARNING : FINDING_GOOD,
             is_slow ? "run the daemon in the bucket's region, or give it a disk cache" : "",
             "%.1f to %.1f ms for a small request", (double)least / MILLISECOND,
             (double)most / MILLISECOND);
}

bool service_examine(struct service *service, const struct caller *caller, const char *database,
                     struct finding findings[DOCTOR_CHECKS], struct status *status)
{
    static const struct {
        const char *name;
        void (*run)(struct examination *examination);
        bool needs_answers;
    } CHECKS[DOCTOR_CHECKS] = {{"list", try_list, false},
                               {"read", try_read, true},
                               {"conditional write", try_write, true},
                               {"clock", try_clock, false},
                               {"latency", try_latency, true}};
    struct examination examination = {.catalog = service->env.catalog};
    if (!caller_check(caller, RIGHT_ADMIN, database, NULL, status) ||
        (examination.database = database_find(examination.catalog, database, status)) == NULL)
        return false;
    examination.storage = examination.catalog->storage;
    for (size_t i = 0; i < DOCTOR_CHECKS && !cancel_is_requested(cancel_current()); i++) {
        examination.finding = &findings[i];
        findings[i].check = CHECKS[i].name;
        if (CHECKS[i].needs_answers && findings[0].grade == FINDING_FAILED)
            find(&examination, FINDING_SKIPPED, "", "the listing failed");
        else
            CHECKS[i].run(&examination);
        caller_hide_locations(caller, findings[i].detail);
    }
    name_list_clear(&examination.tables);
    return cancel_check(cancel_current(), status);
}

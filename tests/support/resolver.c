/* Preloaded in place of DNS. Every name under .test has the records in $BLOBD_TEST_RECORDS, which
 * are numeric addresses between spaces. No other name is looked up either. */
#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef int lookup_function(const char *, const char *, const struct addrinfo *,
                            struct addrinfo **);

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
int getaddrinfo(const char *host, const char *port, const struct addrinfo *hints,
                struct addrinfo **found)
{
    lookup_function *lookup = NULL;
    *(void **)&lookup = dlsym(RTLD_NEXT, "getaddrinfo");
    struct addrinfo numeric = hints != NULL ? *hints : (struct addrinfo){0};
    numeric.ai_flags |= AI_NUMERICHOST;
    const char *ending = host != NULL ? strrchr(host, '.') : NULL;
    const char *records = getenv("BLOBD_TEST_RECORDS");
    if (ending == NULL || strcmp(ending, ".test") != 0 || records == NULL)
        return lookup(host, port, &numeric, found);

    char copy[256];
    snprintf(copy, sizeof copy, "%s", records);
    char *rest = copy;
    *found = NULL;
    for (struct addrinfo **end = found; rest != NULL;) {
        if (lookup(strsep(&rest, " "), port, &numeric, end) == 0)
            end = &(*end)->ai_next;
    }
    return *found != NULL ? 0 : EAI_NONAME;
}

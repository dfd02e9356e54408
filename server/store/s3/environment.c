#include "store/s3/environment.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/observe/log.h"
#include "base/text/text.h"
#include "base/util.h"

const char *aws_env(const char *name)
{
    const char *value = getenv(name);
    return value != NULL && value[0] != '\0' ? value : NULL;
}

bool aws_is_true(const char *value)
{
    static const char *const SPELLINGS[] = {"true", "1", "on", "yes", "y"};
    for (size_t i = 0; value != NULL && i < COUNT_OF(SPELLINGS); i++) {
        if (strcasecmp(value, SPELLINGS[i]) == 0)
            return true;
    }
    return false;
}

char *aws_file(const char *variable, const char *name)
{
    const char *path = aws_env(variable);
    const char *home = aws_env("HOME");
    if (path == NULL)
        return home != NULL ? xasprintf("%s/.aws/%s", home, name) : NULL;
    if (home != NULL && text_starts_with(path, "~/"))
        return xasprintf("%s%s", home, path + 1);
    return xstrdup(path);
}

#define ONE_PROTOCOL "blobd speaks HTTP/1.1"
#define OWN_POOL "blobd sizes its own pool of connections"
#define OWN_RETRIES "see s3.max_attempts"

static const struct {
    const char *name;
    const char *advice;
} IGNORED[] = {
    {"AWS_ALLOW_INVALID_CERTIFICATES", "certificates are always verified; see s3.ca_file"},
    {"AWS_BUCKET", "a root names its bucket"},
    {"AWS_BUCKET_NAME", "a root names its bucket"},
    {"AWS_CONDITIONAL_PUT", "commits use If-None-Match; see s3.only_writer"},
    {"AWS_CONNECT_TIMEOUT", "see s3.connect_timeout_ms"},
    {"AWS_COPY_IF_NOT_EXISTS", "commits use If-None-Match; see s3.only_writer"},
    {"AWS_DEFAULT_CONTENT_TYPE", "objects get the server's default type"},
    {"AWS_DEFAULT_PROFILE", "set AWS_PROFILE"},
    {"AWS_DISABLE_BULK_DELETE", "blobd deletes one by one where the server demands it"},
    {"AWS_DISABLE_SYSTEM_CERTIFICATES", "s3.ca_file replaces the system's"},
    {"AWS_DISABLE_TAGGING", "blobd puts no tags on objects"},
    {"AWS_HTTP1_ONLY", ONE_PROTOCOL},
    {"AWS_HTTP2_KEEP_ALIVE_INTERVAL", ONE_PROTOCOL},
    {"AWS_HTTP2_KEEP_ALIVE_TIMEOUT", ONE_PROTOCOL},
    {"AWS_HTTP2_KEEP_ALIVE_WHILE_IDLE", ONE_PROTOCOL},
    {"AWS_HTTP2_MAX_FRAME_SIZE", ONE_PROTOCOL},
    {"AWS_HTTP2_ONLY", ONE_PROTOCOL},
    {"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "an endpoint that is set is used"},
    {"AWS_IMDSV1_FALLBACK", "blobd uses IMDSv2 only"},
    {"AWS_MAX_ATTEMPTS", OWN_RETRIES},
    {"AWS_POOL_IDLE_TIMEOUT", OWN_POOL},
    {"AWS_POOL_MAX_IDLE_PER_HOST", OWN_POOL},
    {"AWS_PROXY_CA_CERTIFICATE", "see s3.ca_file"},
    {"AWS_PROXY_EXCLUDES", "set no_proxy"},
    {"AWS_PROXY_URL", "set https_proxy"},
    {"AWS_RANDOMIZE_ADDRESSES", OWN_POOL},
    {"AWS_READ_TIMEOUT", "see s3.idle_timeout_ms"},
    {"AWS_REQUEST_CHECKSUM_CALCULATION", "see AWS_CHECKSUM_ALGORITHM"},
    {"AWS_RETRY_MODE", OWN_RETRIES},
    {"AWS_SECURITY_TOKEN", "set AWS_SESSION_TOKEN"},
    {"AWS_SSE_CUSTOMER_KEY_BASE64", "customer keys are not supported"},
    {"AWS_STS_REGIONAL_ENDPOINTS", "blobd uses the regional one"},
    {"AWS_TIMEOUT", "see s3.idle_timeout_ms"},
    {"AWS_UNSIGNED_PAYLOAD", "bodies are always signed"},
    {"AWS_USER_AGENT", "blobd names itself"},
    {"OBJECT_STORE_CLIENT_MAX_RETRIES", OWN_RETRIES},
    {"OBJECT_STORE_CLIENT_RETRY_TIMEOUT", OWN_RETRIES},
    /* Lance also reads its options without the prefix. These would matter most. */
    {"SERVER_SIDE_ENCRYPTION", "set AWS_SERVER_SIDE_ENCRYPTION"},
    {"SSE_KMS_KEY_ID", "set AWS_SSE_KMS_KEY_ID"},
    {"ENDPOINT_URL", "set AWS_ENDPOINT_URL"},
};

void aws_warn_of_ignored_variables(void)
{
    for (size_t i = 0; i < COUNT_OF(IGNORED); i++) {
        if (aws_env(IGNORED[i].name) != NULL)
            log_warning("s3: %s is ignored: %s", IGNORED[i].name, IGNORED[i].advice);
    }
    const char *allows_http = aws_env("AWS_ALLOW_HTTP");
    if (allows_http != NULL && !aws_is_true(allows_http))
        log_warning("s3: AWS_ALLOW_HTTP is ignored: an http:// endpoint that is set is used");
}

/* blobctl sql */
#include <unistd.h>

#include "base/text.h"
#include "command.h"
#include "input.h"
#include "output.h"
#include "printer.h"

/* A guess at a code page would make a string in the query match other rows, without a word. */
static bool check_statement(const char *sql, struct status *status)
{
    if (sql[strspn(sql, " \t\r\n")] == '\0')
        return FAIL(status, STATUS_INVALID_ARGUMENT, "it holds no SQL");
    size_t line = 1;
    for (size_t left = strlen(sql); left > 0;) {
        size_t length = text_utf8_length((const uint8_t *)sql, left);
        if (length == 0)
            return FAIL(status, STATUS_INVALID_ARGUMENT,
                        "line %zu: byte 0x%02X is not UTF-8; save the query as UTF-8", line,
                        (uint8_t)*sql);
        line += *sql == '\n';
        sql += length;
        left -= length;
    }
    return true;
}

/* The statement, in `text` unless it is an argument. NULL after a complaint. */
static const char *statement_of(const struct invocation *invocation, struct buffer *text)
{
    const char *sql = invocation->operands[0];
    const char *file = invocation->options[OPTION_FILE];
    if (sql != NULL && file != NULL)
        usage_error(invocation->command, "give a statement or --file, not both");
    if (sql == NULL && file == NULL && isatty(STDIN_FILENO))
        usage_error(invocation->command, "sql needs a statement, --file or a pipe");
    if (file == NULL && (sql == NULL || strcmp(sql, "-") == 0))
        file = "-";

    struct status status;
    if (file != NULL) {
        bool loaded = input_load(file, text, &status) && input_normalize(text, "UTF-8", &status);
        sql = loaded ? (const char *)text->data : NULL;
    }
    while (sql != NULL && text_starts_with(sql, BYTE_ORDER_MARK))
        sql += strlen(BYTE_ORDER_MARK);
    if (sql != NULL && check_statement(sql, &status))
        return sql;
    complain("%s: %s", file != NULL ? input_name(file) : "the argument", status.message);
    return NULL;
}

static enum exit_status print_result(const struct invocation *invocation, const char *sql,
                                     enum result_format format)
{
    struct printer *printer = printer_new(format);
    const blobd_query query = {
        .struct_size = sizeof query,
        .database = invocation->options[OPTION_DATABASE],
        .sql = sql,
        .on_columns = printer_on_columns,
        .on_row = printer_on_row,
        .context = printer,
    };
    blobd_error error;
    bool ok = blobd_client_connect(invocation->client, &error) &&
              blobd_run_query(invocation->client, &query, &error);
    if (ok)
        printer_finish(printer);
    int write_error = printer_error(printer);
    printer_free(printer);
    if (write_error != 0) {
        complain("cannot write the output: %s", strerror(write_error));
        return EXIT_FAILED;
    }
    return ok ? EXIT_DONE : fail(&error);
}

static enum exit_status run(const struct invocation *invocation)
{
    bool csv = invocation->options[OPTION_CSV] != NULL;
    if (csv && invocation->json)
        usage_error(invocation->command, "give --csv or --json, not both");
    enum result_format format = csv                ? FORMAT_CSV
                                : invocation->json ? FORMAT_JSON_LINES
                                                   : FORMAT_TABLE;
    struct buffer text = {0};
    const char *sql = statement_of(invocation, &text);
    enum exit_status status = sql != NULL ? print_result(invocation, sql, format) : EXIT_FAILED;
    buffer_clear(&text);
    return status;
}

const struct command SQL_COMMAND = {
    .name = "sql",
    .synopsis = "'SELECT ...' | --file FILE [--csv|--json]",
    .summary = "Run a query",
    .help =
        "Prints an aligned table once every row has come. CSV and JSON Lines are streamed, and\n"
        "are whole only if the exit status is 0. With no statement, it reads standard input.\n\n"
        "  --file FILE  the statement, in UTF-8 or UTF-16; - is standard input\n"
        "  --csv        print CSV: a null is nothing, empty text is \"\", and text that a\n"
        "               spreadsheet would run as a formula gets a ' before it\n"
        "  --json       print one JSON object a row, with every value exact\n\n"
        "Example:\n  blobctl sql 'SELECT _rowid, blob_size(video) FROM videos LIMIT 5'\n",
    .options = TAKES(FILE) | TAKES(CSV),
    .max_operands = 1,
    .run = run,
};

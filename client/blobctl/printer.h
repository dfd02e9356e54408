/* Prints the result of a query on standard output. */
#pragma once

#include "blobd.h"

enum result_format {
    FORMAT_TABLE, /* holds every row until printer_finish(); the others hold one */
    FORMAT_CSV,
    FORMAT_JSON_LINES,
};

struct printer;

struct printer *printer_new(enum result_format format);
void printer_free(struct printer *printer);

/* The callbacks of a blobd_query whose context is a printer. */
bool printer_on_columns(void *context, const blobd_query_column *const *columns, size_t count);
bool printer_on_row(void *context, const blobd_cell *cells, size_t count);

/* For a query that has succeeded. */
void printer_finish(struct printer *printer);
/* The errno of the write for which a callback cancelled the query, or 0. */
int printer_error(const struct printer *printer);

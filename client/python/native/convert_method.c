/* Gathers references into the buffers of Arrow arrays. */
#include "channel.h"

enum { ROW_IDS, NULLS, POSITIONS, SIZES, URI_OFFSETS, URIS, PILE_COUNT };

static bool add_number(struct pile *pile, uint64_t number)
{
    return pile_append(pile, (const uint8_t *)&number, sizeof number);
}

/* Called without the GIL. */
static bool on_reference(void *context, const blobd_snapshot *snapshot,
                         const blobd_reference *reference)
{
    (void)snapshot;
    struct pile *piles = context;
    const uint8_t is_null = reference->is_null;
    return add_number(&piles[ROW_IDS], reference->row_id) &&
           pile_append(&piles[NULLS], &is_null, 1) &&
           add_number(&piles[POSITIONS], reference->position) &&
           add_number(&piles[SIZES], reference->size) &&
           pile_append(&piles[URIS], (const uint8_t *)reference->uri, strlen(reference->uri)) &&
           add_number(&piles[URI_OFFSETS], piles[URIS].size);
}

/* Leaves the pile empty. */
static PyObject *take(struct pile *pile)
{
    PyObject *buffer = buffer_adopt(pile->block, pile->size);
    *pile = (struct pile){0};
    return buffer;
}

PyObject *channel_convert(PyObject *self, PyObject *arguments)
{
    Channel *channel = (Channel *)self;
    struct pile piles[PILE_COUNT] = {0};
    blobd_table_ref table;
    blobd_conversion conversion = {
        .struct_size = sizeof conversion,
        .table = &table,
        .on_reference = on_reference,
        .context = piles,
    };
    unsigned long long timeout_ms = 0;
    Py_ssize_t ids_size = 0;
    if (!PyArg_ParseTuple(arguments, "KO&sz#z", &timeout_ms, to_table_ref, &table,
                          &conversion.column, &conversion.row_ids, &ids_size, &conversion.filter) ||
        !channel_enter(channel, timeout_ms))
        return NULL;
    conversion.row_count = (size_t)ids_size / sizeof(uint64_t);
    blobd_snapshot *snapshot =
        add_number(&piles[URI_OFFSETS], 0)
            ? blobd_convert_descriptors(channel->client, &conversion, &channel->error)
            : NULL;
    for (size_t i = 0; i < PILE_COUNT; i++) {
        if (piles[i].no_memory)
            channel->error = NO_MEMORY_FOR_RESULT;
    }

    PyObject *value = NULL;
    Py_ssize_t count = (Py_ssize_t)piles[NULLS].size;
    if (channel_leave(channel, snapshot != NULL) && snapshot != NULL)
        value = Py_BuildValue("KnNNNNNN", (unsigned long long)snapshot->version, count,
                              take(&piles[ROW_IDS]), take(&piles[NULLS]), take(&piles[POSITIONS]),
                              take(&piles[SIZES]), take(&piles[URI_OFFSETS]), take(&piles[URIS]));
    for (size_t i = 0; i < PILE_COUNT; i++)
        pool_give_back(piles[i].block);
    blobd_free(snapshot);
    return value;
}

#include "analysis/events.h"

#include "analysis/event_callbacks.h"
#include "analysis/memory.h"
#include "analysis/progress.h"
#include "common/files.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

#define EVENTS_PER_BATCH (1 << 18)

/* Merging by time keeps a file open for each location. */
static void allow_many_open_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static OTF2_CallbackCode on_clock_offset(void *data, OTF2_TimeStamp time, int64_t offset,
                                         double deviation)
{
    (void)time, (void)offset;
    struct location *location = data;
    if (deviation > location->clock_error) {
        location->clock_error = deviation;
    }
    return OTF2_CALLBACK_SUCCESS;
}

/* They hold the id mappings and clock offsets that OTF2 applies to the location's events. */
static bool read_local_definitions(struct archive *archive, struct location *location,
                                   const char *path)
{
    uint64_t bound = archive_record_bound(path);
    if (bound == 0) {
        return false;
    }
    OTF2_DefReader *source = OTF2_Reader_GetDefReader(archive->reader, location->is.id);
    if (source == NULL) {
        return archive_fail(archive, "local definitions");
    }
    OTF2_DefReaderCallbacks *callbacks = OTF2_DefReaderCallbacks_New();
    need_memory(callbacks != NULL);
    OTF2_DefReaderCallbacks_SetClockOffsetCallback(callbacks, on_clock_offset);
    OTF2_Reader_RegisterDefCallbacks(archive->reader, source, callbacks, location);
    OTF2_DefReaderCallbacks_Delete(callbacks);
    uint64_t count;
    OTF2_ErrorCode code = OTF2_Reader_ReadLocalDefinitions(archive->reader, source, bound, &count);
    OTF2_Reader_CloseDefReader(archive->reader, source);
    return (code == OTF2_SUCCESS && count < bound) || archive_fail(archive, "local definitions");
}

/* A location may lack local definitions, and an empty one its events. */
static bool open_location(struct archive *archive, struct location *location, uint64_t *bound)
{
    char path[PATH_MAX];
    format_path(path, "%s/%" PRIu64 ".def", archive->stem, location->is.id);
    if (access(path, F_OK) == 0 && !read_local_definitions(archive, location, path)) {
        return false;
    }
    format_path(path, "%s/%" PRIu64 ".evt", archive->stem, location->is.id);
    if (location->event_count == 0 && access(path, F_OK) != 0) {
        return true;
    }
    uint64_t own_bound = archive_record_bound(path);
    *bound += own_bound;
    return own_bound > 0 && (OTF2_Reader_GetEvtReader(archive->reader, location->is.id) != NULL ||
                             archive_fail(archive, "events"));
}

static bool read_in_batches(struct archive *archive, OTF2_GlobalEvtReader *source, uint64_t bound,
                            uint64_t *count)
{
    struct progress progress = {.total = definitions_event_count(&archive->definitions)};
    bool is_sound;
    for (;;) {
        uint64_t read = 0;
        is_sound = OTF2_Reader_ReadGlobalEvents(archive->reader, source, EVENTS_PER_BATCH, &read) ==
                   OTF2_SUCCESS;
        *count += read;
        if (!is_sound || read < EVENTS_PER_BATCH || *count >= bound) {
            break;
        }
        progress_show(&progress, *count);
    }
    progress_end(&progress);
    return is_sound && *count < bound;
}

bool events_read(struct archive *archive, event_handler *handle, void *data, uint64_t *count)
{
    struct definitions *definitions = &archive->definitions;
    OTF2_Reader *reader = archive->reader;
    *count = 0;
    allow_many_open_files();
    if (OTF2_Reader_OpenDefFiles(reader) != OTF2_SUCCESS ||
        OTF2_Reader_OpenEvtFiles(reader) != OTF2_SUCCESS) {
        return archive_fail(archive, "events");
    }
    uint64_t bound = 0;
    for (size_t i = 0; i < definitions->location_list.count; i++) {
        struct location *location = definitions->location_list.items[i];
        OTF2_Reader_SelectLocation(reader, location->is.id);
        if (!open_location(archive, location, &bound)) {
            return false;
        }
    }
    if (bound == 0) {
        return true;
    }
    OTF2_GlobalEvtReader *source = OTF2_Reader_GetGlobalEvtReader(reader);
    if (source == NULL) {
        return archive_fail(archive, "events");
    }
    struct event_sink sink = {definitions, handle, data};
    OTF2_GlobalEvtReaderCallbacks *callbacks = event_callbacks_new();
    OTF2_Reader_RegisterGlobalEvtCallbacks(reader, source, callbacks, &sink);
    OTF2_GlobalEvtReaderCallbacks_Delete(callbacks);
    return read_in_batches(archive, source, bound, count) || archive_fail(archive, "events");
}

int64_t event_attribute(const struct event *event, OTF2_AttributeRef attribute, int64_t absent)
{
    OTF2_Type type;
    OTF2_AttributeValue value;
    if (event->attributes == NULL ||
        !OTF2_AttributeList_TestAttributeByID(event->attributes, attribute) ||
        OTF2_AttributeList_GetAttributeByID(event->attributes, attribute, &type, &value) !=
            OTF2_SUCCESS) {
        return absent;
    }
    switch (type) {
    case OTF2_TYPE_UINT8:
        return value.uint8;
    case OTF2_TYPE_INT32:
        return value.int32;
    case OTF2_TYPE_UINT32:
    case OTF2_TYPE_COMM:
    case OTF2_TYPE_STRING:
    case OTF2_TYPE_CALLING_CONTEXT:
        return value.uint32;
    case OTF2_TYPE_INT64:
    case OTF2_TYPE_UINT64:
        return value.int64;
    default:
        return absent;
    }
}

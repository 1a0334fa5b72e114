#include "analysis/events.h"

#include "analysis/event_files.h"
#include "analysis/event_queue.h"
#include "analysis/heap.h"
#include "analysis/local_definitions.h"
#include "analysis/progress.h"

#include <stdlib.h>

#define EVENTS_BETWEEN_PROGRESS (1 << 18)

static struct heap_entry entry_of(struct event_file *file)
{
    return (struct heap_entry){event_batch_next_time(&file->batch), file->location->is.id, file};
}

struct merge {
    struct event_files files;
    bool is_sound;
};

static void merge_files(struct event_queue *queue, void *source)
{
    struct merge *merge = source;
    struct event_files *files = &merge->files;
    const struct definitions *definitions = &files->archive->definitions;
    struct heap unfinished = {0};
    for (size_t i = 0; i < files->count; i++) {
        if (!event_batch_is_empty(&files->list[i].batch)) {
            heap_add(&unfinished, entry_of(&files->list[i]));
        }
    }
    struct progress progress = {.total = definitions_event_count(definitions)};

    bool is_sound = true;
    for (uint64_t done = 1; is_sound && unfinished.count > 0; done++) {
        struct event_file *file = unfinished.items[0].value;
        struct event *event = event_queue_next(queue);
        event->location = file->location;
        event_batch_take(&file->batch, event);
        is_sound = !event_batch_is_empty(&file->batch) || event_files_refill(files, file);
        if (event_batch_is_empty(&file->batch)) {
            heap_take_least(&unfinished);
        } else {
            heap_replace_least(&unfinished, entry_of(file));
        }
        if (done % EVENTS_BETWEEN_PROGRESS == 0) {
            progress_show(&progress, done);
        }
    }
    progress_end(&progress);
    free(unfinished.items);
    merge->is_sound = is_sound;
}

bool events_merge(struct archive *archive, struct location_range range, event_handler *handle,
                  void *data, uint64_t *count)
{
    struct merge merge = {0};
    if (event_files_open(&merge.files, archive, range)) {
        event_queue_run(merge_files, &merge, handle, data);
    }
    *count = merge.files.records;
    event_files_close(&merge.files);
    return merge.is_sound;
}

bool events_read(struct archive *archive, event_handler *handle, void *data, uint64_t *count)
{
    struct location_range all = {0, archive->definitions.location_list.count};
    *count = 0;
    return local_definitions_read(archive, all) && events_merge(archive, all, handle, data, count);
}

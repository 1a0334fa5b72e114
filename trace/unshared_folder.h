/* An output folder that some ranks cannot see. They keep their journals on their own nodes, and
 * send them to rank 0 at the end. Both functions are collective. */
#ifndef TRACE_UNSHARED_FOLDER_H
#define TRACE_UNSHARED_FOLDER_H

#include "common/output_folder.h"
#include "trace/peers.h"

/* Before any journal is opened. Gives each such rank another folder, and warns once.
 * True if there are any. */
bool unshared_folder_find(const struct trace_peers *peers, struct output_folder *folder);

/* Once all journals are closed. True if there are such ranks, which cannot help to convert. */
bool unshared_folder_gather(const struct trace_peers *peers, const struct output_folder *folder);

#endif

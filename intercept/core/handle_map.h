/* What the layer keeps for the program's handles, where MPI calls may overlap. */
#ifndef INTERCEPT_CORE_HANDLE_MAP_H
#define INTERCEPT_CORE_HANDLE_MAP_H

#include "common/map.h"
#include "intercept/core/layer.h"

struct handle_map {
    pthread_mutex_t lock;
    struct map map;
};

#define HANDLE_MAP(name) struct handle_map name = {.lock = PTHREAD_MUTEX_INITIALIZER}

static inline bool handle_put(struct handle_map *handles, uintptr_t handle, void *value)
{
    layer_lock(&handles->lock);
    bool is_kept = map_put(&handles->map, handle, value);
    layer_unlock(&handles->lock);
    return is_kept;
}

static inline void *handle_get(struct handle_map *handles, uintptr_t handle)
{
    layer_lock(&handles->lock);
    void *value = map_get(&handles->map, handle);
    layer_unlock(&handles->lock);
    return value;
}

static inline void *handle_take(struct handle_map *handles, uintptr_t handle)
{
    layer_lock(&handles->lock);
    void *value = map_remove(&handles->map, handle);
    layer_unlock(&handles->lock);
    return value;
}

#endif

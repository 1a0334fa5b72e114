#include "analysis/report/output/json_place.h"

static const char *or_null(const char *text)
{
    return text[0] != '\0' ? text : NULL;
}

void json_place(struct json *json, const struct site *site)
{
    json_text(json, "call", site->call);
    json_text(json, "function", or_null(site->function));
    json_text(json, "file", or_null(site->file));
    json_number_if(json, "line", site->line != 0, site->line);
}

void json_place_object(struct json *json, const char *key, const struct site *site)
{
    if (site == NULL) {
        json_null(json, key);
        return;
    }
    json_open(json, key, '{');
    json_place(json, site);
    json_close(json, '}');
}

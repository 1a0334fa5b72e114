#include "analysis/report/output/json_place.h"

static const char *or_null(const char *text)
{
    return text[0] != '\0' ? text : NULL;
}

void json_code_place(struct json *json, struct code_place place)
{
    json_text(json, "function", or_null(place.function));
    json_text(json, "file", or_null(place.file));
    json_number_if(json, "line", place.line != 0, place.line);
}

void json_place(struct json *json, const struct site *site)
{
    json_text(json, "call", site->call);
    json_code_place(json, site_place(site));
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

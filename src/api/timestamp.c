#include "api/timestamp.h"

#include <ctype.h>
#include <time.h>

bool timestamp_parse(const char *text, int64_t *ret_unix_ms) {
    struct tm time = {0}, zone = {0};
    const char *at = strptime(text, "%Y-%m-%dT%H:%M:%S", &time);
    int64_t milliseconds = 0;
    if (at && *at == '.')
        for (int worth = 100; isdigit((unsigned char)*++at); worth /= 10)
            milliseconds += (*at - '0') * worth;
    at = at ? strptime(at, "%z", &zone) : NULL;
    if (!at || *at)
        return false;
    *ret_unix_ms = (timegm(&time) - zone.tm_gmtoff) * 1000 + milliseconds;
    return true;
}

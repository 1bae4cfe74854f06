#include "api/native/areas.h"

const RouteArea secret_area = {"secrets", (const Route[]){{0}}, (const Schema[]){{0}}};

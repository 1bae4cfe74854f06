#include "api/native/areas.h"

const RouteArea port_area = {"ports", (const Route[]){{0}}, (const Schema[]){{0}}};

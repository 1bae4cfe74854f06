#include "api/native/areas.h"

const RouteArea egress_area = {"egress", (const Route[]){{0}}, (const Schema[]){{0}}};

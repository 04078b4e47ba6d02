#include "providers/gateway/gateway.h"

int gateway_main(void)
{
    return 1;
}

#pragma once

int gateway_main(void);

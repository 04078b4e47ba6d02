/* The Makefile reads this line too. */
#pragma once

#define SHOAL_RELEASE "0.1.0"

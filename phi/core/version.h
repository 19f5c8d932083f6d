// The version of these headers, for C and C++. The build and the Python package read it here.

#pragma once

#define PHI_VERSION_MAJOR 1
#define PHI_VERSION_MINOR 1
#define PHI_VERSION_PATCH 0
